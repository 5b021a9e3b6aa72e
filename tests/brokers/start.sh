# shellcheck shell=bash
# For the manual's samples. Source it to start a mock of Kafka and a NATS server in the working
# directory, until the shell exits. It sets KAFKA and NATS to their addresses. NATS has the stream
# ORDERS, with the subjects events.>

trap 'kill $(jobs -p) 2>/dev/null; wait' EXIT

# await PATTERN FILE
await() {
  local deadline=$((SECONDS + 60))
  until grep -soP "$1" "$2"; do
    ((SECONDS < deadline)) || { cat "$2" >&2 && return 1; }
    sleep 0.05
  done
}

kcat -b unused -X test.mock.num.brokers=1 -C -t unused 2>kafka.log &
nats-server --addr 127.0.0.1 --port -1 --jetstream --store_dir nats 2>nats.log &
KAFKA=$(await 'replaced with \K\S+' kafka.log)
NATS=$(await 'client connections on \K\S+' nats.log)
export KAFKA NATS

exec 3<>"/dev/tcp/${NATS/://}"
stream='{"name":"ORDERS","subjects":["events.>"]}'
# shellcheck disable=SC2016 # The subject starts with a dollar sign.
printf 'CONNECT {}\r\nSUB made 1\r\nPUB $JS.API.STREAM.CREATE.ORDERS made %s\r\n%s\r\n' "${#stream}" "$stream" >&3
grep -q '"created"' <&3
exec 3>&-
