# shellcheck shell=bash disable=SC2034,SC2154
# What the servers of deploy/stack are told. Every listener is bound to 127.0.0.1.

java_flags=(-Djava.net.preferIPv4Stack=true -Dfile.encoding=UTF-8 -Duser.timezone=UTC)

# HBase reaches into the JDK's internals.
hbase_flags=(-XX:+UseParallelGC -Dorg.apache.hbase.thirdparty.io.netty.tryReflectionSetAccessible=true)
for package in java.{io,lang,lang.reflect,nio,util,util.concurrent} jdk.internal.{misc,ref} sun.nio.ch; do
  hbase_flags+=("--add-opens=java.base/$package=ALL-UNNAMED")
done

# For this loopback stack only.
password=weir-secret

# A CA, and a certificate that it signed. The CA's key is thrown away.
make_certificates() {
  local store=(-keystore "$dir/tls/kafka.p12" -storepass "$password")
  local pair=(-genkeypair -keyalg EC -startdate -1d -validity 3650)
  mkdir -p "$dir/tls" && rm -f "$dir/tls/kafka.p12" &&
    keytool "${pair[@]}" "${store[@]}" -alias ca -dname 'CN=weir local stack' -ext bc:c &&
    keytool "${pair[@]}" "${store[@]}" -alias kafka -dname CN=localhost -signer ca -ext san=dns:localhost,ip:127.0.0.1 &&
    keytool -exportcert -rfc "${store[@]}" -alias ca -file "$dir/tls/ca.partial" &&
    keytool -delete "${store[@]}" -alias ca &&
    mv "$dir/tls/ca.partial" "$dir/tls/ca.pem"
}

kafka_settings() {
  local clients=PLAINTEXT://127.0.0.1:$kafka_port,SASL_SSL://127.0.0.1:$sasl_port
  local advertised=$clients
  # A principal has the server's name, and not its address.
  [[ $mode != secure ]] || advertised=${clients/SASL_SSL:\/\/127.0.0.1/SASL_SSL://localhost}
  cat << END
node.id=1
process.roles=broker,controller
log.dirs=$dir/data/kafka

listeners=$clients,CONTROLLER://127.0.0.1:$controller_port
advertised.listeners=$advertised
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT
controller.listener.names=CONTROLLER
controller.quorum.voters=1@127.0.0.1:$controller_port

sasl.enabled.mechanisms=PLAIN
listener.name.sasl_ssl.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_weir="$password";
ssl.keystore.type=PKCS12
ssl.keystore.location=$dir/tls/kafka.p12
ssl.keystore.password=$password

auto.create.topics.enable=true
num.partitions=4
group.initial.rebalance.delay.ms=0
offsets.topic.num.partitions=4
offsets.topic.replication.factor=1
transaction.state.log.num.partitions=4
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
END
  [[ $mode != secure ]] || secure_kafka_settings
}

# On the local file system. In the single mode, one process is master, region server and ZooKeeper.
hbase_settings() {
  local settings=(
    hbase.rootdir "file://$dir/data/hbase"
    hbase.tmp.dir "$dir/data/tmp"
    hbase.wal.provider filesystem
    hbase.unsafe.stream.capability.enforce false

    hbase.zookeeper.quorum 127.0.0.1
    hbase.zookeeper.property.clientPortAddress 127.0.0.1
    hbase.zookeeper.property.clientPort "$zookeeper_port"
    hbase.zookeeper.property.dataDir "$dir/data/zookeeper"
    # Long sessions, so that a busy machine does not look like a dead server.
    hbase.zookeeper.property.tickTime 6000
    zookeeper.session.timeout.localHBaseCluster 120000

    hbase.master.hostname localhost
    hbase.master.ipc.address 127.0.0.1
    hbase.master.port "$master_port"
    hbase.unsafe.regionserver.hostname localhost
    hbase.regionserver.ipc.address 127.0.0.1
    hbase.regionserver.port "$region_port"
    # No web pages.
    hbase.master.info.port -1
    hbase.regionserver.info.port -1
    hbase.thrift.info.port -1

    # What Phoenix asks of HBase.
    hbase.regionserver.wal.codec org.apache.hadoop.hbase.regionserver.wal.IndexedWALEditCodec
    phoenix.schema.isNamespaceMappingEnabled true
  )
  if [[ $mode != single ]]; then
    settings+=(
      hbase.cluster.distributed true
      # This long after a region server's death, its regions open elsewhere.
      zookeeper.session.timeout 20000
    )
  fi
  [[ $mode != distributed ]] || settings+=(hbase.master.wait.on.regionservers.mintostart 2)
  [[ $mode != secure ]] || settings+=("${secure_hbase_settings[@]}")
  properties "${settings[@]}"
}

# Prints names and values in Hadoop's XML.
properties() {
  echo '<configuration>'
  printf '  <property><name>%s</name><value>%s</value></property>\n' "$@"
  echo '</configuration>'
}
