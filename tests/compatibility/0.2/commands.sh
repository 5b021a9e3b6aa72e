#!/usr/bin/env bash
# The subcommands and flags that release 0.2 added, the names in their JSON, and its protocol.

set -euxo pipefail
export ONCEWARD_DB=app.db TOKEN=a-token URL=https://crm.example.com/hooks

# has TEXT...: standard input holds each.
has() {
  local input text
  input=$(cat)
  for text in "$@"; do [[ $input == *"$text"* ]] || return; done
}

onceward migrate
onceward append order.unpaid --timer remind --delay 1h --max-delay 2h --group acme
onceward timers --limit 5 --json | has '"name":"remind"' '"due_at":' '"tag":"order.unpaid"' '"key":null' '"group":"acme"'
onceward cancel remind | has 1
sqlite3 app.db "INSERT INTO outbox_timers (name, due_at, event_tag, payload, ordering_key, group_key, headers)
  VALUES ('due', 0, 'order.due', '{}', 'k', 'acme', '{}');
  INSERT INTO outbox_events (event_tag, payload, group_key) VALUES ('order.paid', '{}', 'acme')"
echo '{"tag":"order.paid","payload":2,"group":"other"}' | onceward append --file -
onceward work --once --config onceward.toml | has '"tag":"order.due"' '"group":"acme"' '"group":"other"'

onceward limit print --rate 5/1s --max-running 3 --group-rate 2/1s --group-max-running 1
onceward limit print --group acme --rate 1/1s
onceward limit print --json | has '"configured":' '"overrides":' '"rate":"5/1s"' '"max_running":3'
onceward limit print --group acme --clear
onceward status --json | has '"held_until":null'

id=$(onceward append order.placed --delay 1h --group late)
onceward why "$id" --subscriber print --json | has '"subscriber":"print"' '"reason":"delayed"' '"until":' '"blocked_by":null'
onceward hasten --all --group late --json | has 1
onceward withdraw "$id" --json | has 1
onceward rebuild stats --reset 'SELECT 1' --partial
onceward erase --group other --json | has '"erased":' '"timers":0'
onceward erase --key k
onceward erase "$id"
onceward unsubscribe crm never.appended

onceward append note '{"n":1}' --db attach.db --group acme
coproc onceward attach
exec {from}<&"${COPROC[0]}" {to}>&"${COPROC[1]}"
hear() { read -r line <&"$from" && has "$@" <<<"$line"; }
echo '{"type":"hello","version":1,"drain":true,"prepares":false,"most_steps":1,"options":{"db":"attach.db"},
  "handlers":[{"subscriber":"s","tags":["note"],"kind":"calls","batch":false,"options":{"concurrency":4}}]}' | tr -d '\n' >&"$to"
echo >&"$to"
hear '"type":"ready"' '"database":"sqlite"' '"connections":' '"shutdown_grace_ms":'
hear '"type":"run"' '"handler":0' '"start_by":' '"timeout_ms":' '"steps":[{"events":[' '"payload":"{\"n\":1}"' '"group":"acme"' '"idempotency_key":'
run=$(grep -oE '"id":[0-9]+' <<<"$line")
echo "{\"type\":\"started\",$run,\"step\":0}" >&"$to"
echo "{\"type\":\"ended\",$run,\"step\":0,\"failure\":{\"kind\":\"retry_after\",\"error\":\"busy\",\"delay_ms\":5000,\"hold\":\"group\",\"hold_ms\":1000}}" >&"$to"
hear '"type":"drained"' '"retried":1'
