"""Counts each organization's rules, once each, and warns one that reaches its quota.

    onceward append RuleActivated '{"org_id":"acme"}' --db app.db
    python3 quota.py app.db

It needs Python 3.11, and psycopg 3 for a postgres:// URL. The engine is the program
that ONCEWARD_ENGINE names, or else `onceward`. SIGTERM or Ctrl-C stops it.
"""

import json
import signal
import sys

from handler import Adds, Call, Calls, Effect, Failure
from worker import EngineError, Worker, connect

QUOTA = 3


def count_rule(effect: Effect) -> None:
    org = json.loads(effect.events[0].payload).get("org_id")
    if not org:
        raise Failure("permanent", "the event has no org_id")
    [(rules,)] = effect.tx.execute(
        """INSERT INTO quotas (org_id, rules) VALUES (?, 1)
           ON CONFLICT (org_id) DO UPDATE SET rules = quotas.rules + 1
           RETURNING rules""",
        org,
    )
    if rules == QUOTA:
        effect.tx.append("QuotaReached", {"org_id": org})


def warn(call: Call) -> None:
    [event] = call.events
    org = json.loads(event.payload)["org_id"]
    # A real call would give the key to the mail service, which drops a repeat.
    print(f"{org} has reached its quota (key {event.idempotency_key})", flush=True)
    call.commit(
        event,
        lambda tx: tx.execute("UPDATE quotas SET warned = true WHERE org_id = ?", org),
    )


def main(db: str) -> None:
    connection = connect(db)
    connection.query(
        """CREATE TABLE IF NOT EXISTS quotas (
             org_id text PRIMARY KEY, rules integer, warned boolean DEFAULT false)"""
    )
    connection.close()

    worker = Worker(
        {"db": db},
        [
            Adds("billing.quota", ["RuleActivated"], count_rule),
            Calls("billing.warn", ["QuotaReached"], warn, options={"rate": "10/1s"}),
        ],
    )
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: worker.stop())
    try:
        worker.work()
    except EngineError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
