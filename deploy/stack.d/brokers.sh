# shellcheck shell=bash disable=SC2154
# The mode `brokers` of deploy/stack: Pulsar, Mosquitto and RabbitMQ. Every listener is bound to loopback.

pulsar_port=$((6650 + offset))
pulsar_tls_port=$((6651 + offset))
pulsar_admin_port=$((6652 + offset))
bookie_port=$((6653 + offset))
mqtt_port=$((1883 + offset))
mqtt_qos_0_port=$((1884 + offset))
mqtt_tls_port=$((8883 + offset))
mqtt_certificate_port=$((8884 + offset))
epmd_port=$((4369 + offset))
amqp_tls_port=$((5671 + offset))
amqp_port=$((5672 + offset))
erlang_port=$((5673 + offset))

pulsar_flags=("-Dlog4j.configurationFile=$support/pulsar-log4j2.properties")
for package in java.base/{java.{io,lang,nio,util.zip},jdk.internal.{misc,platform},sun.{net,nio.ch}} java.management/sun.management \
  jdk.management/com.sun.management.internal; do
  pulsar_flags+=("--add-opens=$package=ALL-UNNAMED")
done

# These hold for the short-lived nodes that RabbitMQ starts too.
erlang_flags='-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}'
# Tests are too short for an optimizing compiler or more threads to pay, and Erlang's idle threads spin.
if [[ -z ${STACK_FULL_SPEED:-} ]]; then
  pulsar_flags+=(-XX:+UseSerialGC -XX:TieredStopAtLevel=1)
  erlang_flags+=' +S 1:1 +sbwt none +sbwtdcpu none +sbwtdio none'
fi

broker_ports() {
  case $1 in
    pulsar) echo "$pulsar_port $pulsar_tls_port $pulsar_admin_port $bookie_port" ;;
    mosquitto) echo "$mqtt_port $mqtt_qos_0_port $mqtt_tls_port $mqtt_certificate_port" ;;
    epmd) echo "$epmd_port" ;;
    rabbitmq) echo "$amqp_port $amqp_tls_port $erlang_port" ;;
  esac
}

# Prints the path of a program. Debian's rabbitmq-server on PATH would run the system's node, so its own folder is first.
program() {
  PATH=/usr/lib/rabbitmq/bin:$PATH:/usr/sbin command -v "$1" || fail "the mode brokers needs $1. Install it (Debian: $2)."
}

# As `launch`, for a program that is not Java's. Its name carries the mark by which this stack knows its processes.
launch_program() (
  local name=$1
  shift
  set -m
  [[ ! -f $dir/$name.log ]] || mv "$dir/$name.log" "$dir/$name.previous.log"
  (
    trap '' HUP
    exec -a "$name -Dweir.stack=$dir/$name" "$@"
  ) > "$dir/$name.log" 2>&1 < /dev/null &
  echo $! > "$dir/$name.pid"
)

# A CA, and a certificate that it signed, for the servers and for a client. The CA's key is thrown away.
make_broker_certificates() {
  local tls=$dir/tls new=(req -x509 -newkey rsa:2048 -nodes -days 3650)
  mkdir -p "$tls" &&
    openssl "${new[@]}" -subj '/CN=weir local stack' -keyout "$tls/brokers-ca.key" -out "$tls/brokers-ca.pem" &&
    openssl "${new[@]}" -subj /CN=localhost -CA "$tls/brokers-ca.pem" -CAkey "$tls/brokers-ca.key" \
      -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost,IP:127.0.0.1 \
      -keyout "$tls/brokers-key.pem" -out "$tls/brokers-cert.pem" &&
    rm "$tls/brokers-ca.key"
}

base64_url() { openssl base64 -A | tr '+/' '-_' | tr -d =; }

# Prints a JSON Web Token for the role weir, signed with this key.
pulsar_token() {
  local claims
  claims=$(printf '{"alg":"HS256"}' | base64_url).$(printf '{"sub":"weir"}' | base64_url)
  echo "$claims.$(printf %s "$claims" | openssl dgst -sha256 -hmac "$1" -binary | base64_url)"
}

# The broker and its bookie both read this. A client with no login is let in, and one with a wrong login is not.
pulsar_settings() {
  local providers=org.apache.pulsar.broker.authentication.AuthenticationProvider
  cat << END
clusterName=standalone
bindAddress=127.0.0.1
brokerServicePort=$pulsar_port
brokerServicePortTls=$pulsar_tls_port
webServicePort=$pulsar_admin_port
tlsCertificateFilePath=$dir/tls/brokers-cert.pem
tlsKeyFilePath=$dir/tls/brokers-key.pem
tlsTrustCertsFilePath=$dir/tls/brokers-ca.pem

authenticationEnabled=true
authenticationProviders=${providers}Token,${providers}Basic
anonymousUserRole=anonymous
tokenSecretKey=data:;base64,$(printf %s "$1" | openssl base64 -A)
basicAuthConf=file://$dir/conf/pulsar.passwords

managedLedgerDefaultEnsembleSize=1
managedLedgerDefaultWriteQuorum=1
managedLedgerDefaultAckQuorum=1
defaultNumberOfNamespaceBundles=1
loadBalancerEnabled=false
brokerDeleteInactiveTopicsEnabled=false
systemTopicEnabled=false
topicLevelPoliciesEnabled=false
brokerShutdownTimeoutMs=5000
# After a kill, looking the bookie up can fail, and hold the start up. With one bookie there is nothing to look up.
bookkeeperClientRackawarePolicyEnabled=false
bookkeeper_bookieAddressResolverEnabled=false

# Without this the bookie takes any free port, and not the one that it is given.
allowEphemeralPorts=true
allowLoopback=true
listeningInterface=lo
advertisedAddress=127.0.0.1
diskUsageThreshold=0.999
diskUsageWarnThreshold=0.999
END
}

start_pulsar() {
  local libraries key=$password-$password-$password
  libraries=$(jars pulsar)
  pulsar_token "$key" > "$dir/conf/pulsar.token"
  echo "weir:$(openssl passwd -apr1 "$password")" > "$dir/conf/pulsar.passwords"
  pulsar_settings "$key" > "$dir/conf/pulsar.conf"
  mkdir -p "$dir/data/pulsar"
  # It puts some of its files into the working folder.
  (
    cd "$dir/data/pulsar" || exit
    launch pulsar -Xmx1g -XX:MaxDirectMemorySize=1g "${pulsar_flags[@]}" -cp "$libraries/*" \
      org.apache.pulsar.PulsarStandaloneStarter --config "$dir/conf/pulsar.conf" --no-functions-worker --no-stream-storage \
      --advertised-address 127.0.0.1 --bookkeeper-port "$bookie_port"
  )
}

# The default namespace appears some seconds after the ports open.
pulsar_is_ready() {
  curl --silent --fail --noproxy '*' --max-time 10 --output /dev/null \
    "http://127.0.0.1:$pulsar_admin_port/admin/v2/namespaces/public/default"
}

publish() {
  local libraries
  require_java
  listening "$pulsar_port" || fail "Pulsar is not running. Run: $0 up brokers"
  libraries=$(jars pulsar)
  exec java "${java_flags[@]}" "${pulsar_flags[@]}" -cp "$libraries/*" "$support/Publish.java" "pulsar://127.0.0.1:$pulsar_port" "$@"
}

# Sessions are saved when it stops, and not when it is killed. A client with no login is let in.
mosquitto_settings() {
  local certificates="cafile $dir/tls/brokers-ca.pem
certfile $dir/tls/brokers-cert.pem
keyfile $dir/tls/brokers-key.pem"
  cat << END
user $(id -un)
allow_anonymous true
password_file $dir/conf/mosquitto.passwords
persistence true
persistence_location $dir/data/
max_queued_messages 0
set_tcp_nodelay true

listener $mqtt_port 127.0.0.1

listener $mqtt_qos_0_port 127.0.0.1
max_qos 0

listener $mqtt_tls_port 127.0.0.1
$certificates

listener $mqtt_certificate_port 127.0.0.1
$certificates
require_certificate true
END
}

start_mosquitto() {
  local server hasher
  server=$(program mosquitto mosquitto)
  hasher=$(program mosquitto_passwd mosquitto)
  echo "weir:$password" > "$dir/conf/mosquitto.passwords"
  chmod 600 "$dir/conf/mosquitto.passwords"
  "$hasher" -U "$dir/conf/mosquitto.passwords"
  mosquitto_settings > "$dir/conf/mosquitto.conf"
  launch_program mosquitto "$server" -c "$dir/conf/mosquitto.conf"
}

# Erlang's port mapper. Left to RabbitMQ, it would outlive the stack.
start_epmd() {
  local server
  server=$(program epmd rabbitmq-server)
  launch_program epmd "$server" -address 127.0.0.1 -port "$epmd_port"
}

rabbitmq_settings() {
  cat << END
listeners.tcp.default = 127.0.0.1:$amqp_port
listeners.ssl.default = 127.0.0.1:$amqp_tls_port
ssl_options.cacertfile = $dir/tls/brokers-ca.pem
ssl_options.certfile = $dir/tls/brokers-cert.pem
ssl_options.keyfile = $dir/tls/brokers-key.pem
default_user = weir
default_pass = $password
log.console = true
log.file = false
END
}

start_rabbitmq() (
  local server home=$dir/data/rabbitmq
  server=$(program rabbitmq-server rabbitmq-server)
  running epmd || fail "RabbitMQ needs epmd. Run: $0 start epmd"
  mkdir -p "$home"
  rabbitmq_settings > "$dir/conf/rabbitmq.conf"
  # None of the system's own files are read.
  export HOME=$home RABBITMQ_CONF_ENV_FILE=$home/none RABBITMQ_ADVANCED_CONFIG_FILE=$home/none.config
  export RABBITMQ_CONFIG_FILE=$dir/conf/rabbitmq.conf RABBITMQ_ENABLED_PLUGINS_FILE=$home/plugins
  export RABBITMQ_MNESIA_BASE=$home RABBITMQ_LOG_BASE=$home RABBITMQ_NODENAME=weir@localhost
  export ERL_EPMD_ADDRESS=127.0.0.1 ERL_EPMD_PORT=$epmd_port RABBITMQ_DIST_PORT=$erlang_port ERL_FLAGS=$erlang_flags
  # With this the script becomes the server, and does not stay as its parent. A script loses its name, but not its arguments.
  export RUNNING_UNDER_SYSTEMD=true
  launch_program rabbitmq "$server" "-Dweir.stack=$dir/rabbitmq" -noinput
)

start_broker() {
  program openssl openssl > /dev/null
  program curl curl > /dev/null
  [[ -f $dir/tls/brokers-cert.pem ]] || make_broker_certificates > "$dir/openssl.log" 2>&1 ||
    fail "openssl failed. See $dir/openssl.log."
  case $1 in
    pulsar) start_pulsar ;;
    mosquitto) start_mosquitto ;;
    epmd) start_epmd ;;
    rabbitmq) start_rabbitmq ;;
  esac
}
