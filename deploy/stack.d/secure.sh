# shellcheck shell=bash disable=SC2034,SC2154
# The secure mode of deploy/stack: a KDC for the realm WEIR.TEST, and what HBase and Kafka are told of it.
#
# kerberos/ has krb5.conf, and a keytab for each of: weir; brief, whose tickets last 5 s; guest; and the servers.
# tls/ has ca.pem, and cert.pem and key.pem for a client.

realm=WEIR.TEST
kerberos=$dir/kerberos
protection=${STACK_PROTECTION:-privacy}

if [[ $mode == secure ]]; then
  export KRB5_CONFIG=$kerberos/krb5.conf KRB5_KDC_PROFILE=$kerberos/kdc.conf PATH=$PATH:/usr/sbin
  java_flags+=("-Djava.security.krb5.conf=$KRB5_CONFIG")
  hbase_flags+=(--add-exports=java.security.jgss/sun.security.krb5=ALL-UNNAMED)
fi

make_realm() {
  local name
  cat > "$KRB5_CONFIG" << END
[libdefaults]
default_realm = $realm
dns_lookup_kdc = false
dns_canonicalize_hostname = false
qualify_shortname = ""
udp_preference_limit = 1
[realms]
$realm = {
  kdc = 127.0.0.1:$kdc_port
}
END
  cat > "$KRB5_KDC_PROFILE" << END
[realms]
$realm = {
  kdc_listen = 127.0.0.1:$kdc_port
  kdc_tcp_listen = 127.0.0.1:$kdc_port
  database_name = $kerberos/principals
  key_stash_file = $kerberos/stash
}
[logging]
kdc = STDERR
END
  kdb5_util create -s -P "$password" || return
  for name in hbase/localhost kafka/localhost weir guest brief; do
    kadmin.local addprinc -randkey "$name" && kadmin.local ktadd -k "$kerberos/${name%/*}.keytab" "$name" || return
  done
  kadmin.local modprinc -maxlife 5s brief
}

start_kdc() {
  local tool
  for tool in krb5kdc kadmin.local kinit openssl; do
    command -v $tool > /dev/null ||
      fail "the secure mode needs $tool. Install it (Debian: krb5-kdc krb5-admin-server krb5-user openssl)."
  done
  if [[ ! -f $kerberos/brief.keytab ]]; then
    rm -rf "$kerberos" && mkdir "$kerberos"
    make_realm > "$dir/kdc.log" 2>&1 || fail "the realm could not be made. See $dir/kdc.log."
  fi
  [[ -f $dir/tls/ca.pem ]] || make_certificates > "$dir/keytool.log" 2>&1 || fail "keytool failed. See $dir/keytool.log."
  properties hadoop.security.authentication kerberos > "$dir/conf/core-site.xml"
  # The servers' own certificate serves a client too.
  openssl pkcs12 -in "$dir/tls/kafka.p12" -passin "pass:$password" -clcerts -nokeys | openssl x509 > "$dir/tls/cert.pem"
  openssl pkcs12 -in "$dir/tls/kafka.p12" -passin "pass:$password" -nocerts -nodes | openssl pkey > "$dir/tls/key.pem"
  (
    set -m
    # Its name carries the mark by which this stack knows its processes.
    (exec -a "krb5kdc -Dweir.stack=$dir/kdc" krb5kdc -n) > "$dir/kdc.log" 2>&1 < /dev/null &
    echo $! > "$dir/kdc.pid"
  )
}

# HBase's own principal may do everything.
log_in_as_hbase() {
  export KRB5CCNAME=$kerberos/hbase.cache
  kinit -k -t "$kerberos/hbase.keytab" hbase/localhost
}

# Beside PLAIN, the SASL_SSL listener takes Kerberos, and any unsigned token until it expires.
secure_kafka_settings() {
  local listener=listener.name.sasl_ssl
  cat << END
sasl.enabled.mechanisms=PLAIN,GSSAPI,OAUTHBEARER
sasl.kerberos.service.name=kafka
$listener.gssapi.sasl.jaas.config=com.sun.security.auth.module.Krb5LoginModule required \
  useKeyTab=true storeKey=true keyTab="$kerberos/kafka.keytab" principal="kafka/localhost@$realm";
$listener.oauthbearer.sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required \
  unsecuredLoginStringClaim_sub="kafka";
$listener.oauthbearer.connections.max.reauth.ms=3600000
END
}

access_controller=org.apache.hadoop.hbase.security.access.AccessController
secure_hbase_settings=(
  hbase.security.authentication kerberos
  hbase.rpc.protection "$protection"
  hbase.thrift.security.qop "$protection"

  hbase.security.authorization true
  hbase.coprocessor.master.classes "$access_controller"
  hbase.coprocessor.region.classes "$access_controller"
  hbase.coprocessor.regionserver.classes "$access_controller"

  # The ports take plain connections too.
  hbase.server.netty.tls.enabled true
  hbase.rpc.tls.keystore.location "$dir/tls/kafka.p12"
  hbase.rpc.tls.keystore.password "$password"
  hbase.rpc.tls.truststore.location "$dir/tls/ca.pem"
)
for role in master regionserver thrift; do
  secure_hbase_settings+=(
    "hbase.$role.kerberos.principal" "hbase/localhost@$realm"
    "hbase.$role.keytab.file" "$kerberos/hbase.keytab"
  )
done
