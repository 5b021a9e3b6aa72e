#!/usr/bin/env bash
# Every subcommand and flag of release 0.1, and the names in their JSON.

set -euxo pipefail
export ONCEWARD_DB=app.db TOKEN=a-token SECRET=whsec_bmV3IGtleSBvZiB0aGUgdGVzdHMsIDMyIGJ5dGVzISE=

# has TEXT...: standard input holds each.
has() {
  local input text
  input=$(cat)
  for text in "$@"; do [[ $input == *"$text"* ]] || return; done
}

openssl req -x509 -newkey ed25519 -nodes -subj /CN=ca -keyout ca.key -out ca.pem
echo 'ca_file = "ca.pem"' >>onceward.toml
echo 'schema = "jobs"' >schema.toml

onceward --version | has onceward
onceward migrate --slice stats
onceward migrate --db postgres:// --schema jobs --print --from 0 --slice stats | has jobs stats_receipts
onceward migrate --db postgres:// --config schema.toml --print | has jobs
onceward subscribe search 'order.*'
onceward pause search

id=$(onceward append order.placed '{"n":1}' --key k --operation-id o --delay 0s)
echo '{"tag":"order.paid","payload":2,"id":null,"key":null,"headers":{"a":"b"},"operation_id":"p"}' |
  onceward append --file -
onceward work --once --config onceward.toml |
  has "{\"id\":\"$id\",\"tag\":\"order.placed\",\"key\":\"k\",\"created_at\":" '"attempt":1,"headers":{"a":"b"},"payload":2}'

filter=(--tag 'order.*' --subscriber stats.orders --key k --since 1h --until 2999-01-01)
onceward status --json |
  has '"pending":2,"running":0,"processed":2,"failed":1,"oldest_pending_ms":' '"subscribers":[' '"name":"search"' '"paused":true'
onceward list --state failed --limit 5 --json "${filter[@]}" | has "\"id\":\"$id\"" '"state":"failed"' '"last_error":'
onceward show "$id" --subscriber stats.orders --json | has '"payload":' '"deliveries":[' '"failures":['
cause=$(onceward causes --json "${filter[@]}" | grep -o '"id":"[^"]*"' | cut -d '"' -f 4)
{ onceward doctor --json || echo "exit $?"; } | has '"dead_letters"' 'exit 1'

onceward requeue --all --cause "$cause" --json | has 1
onceward retry --all --json "${filter[@]}" | has 0
onceward work --once --config onceward.toml
onceward discard "$id" --json | has 1
onceward replay --subscriber print --missing --json | has '"replayed":0' '"delivered":2' '"unfinished":0' '"too_old":0'
onceward resume search
onceward unsubscribe search --discard
onceward cleanup
