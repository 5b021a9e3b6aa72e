"""The subject for the Python example. ../support/subject.mjs says what it does."""

import dataclasses
import json
import os
import signal
import sys
import threading
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[3] / "examples" / "python"))

from handler import Adds, Calls, Failure, OnDead, Sets  # noqa: E402
from worker import EngineError, Worker  # noqa: E402

settings = json.loads(sys.argv[1])
calls = {}
gates = {}
reporting = threading.Lock()


def report(type, **members):
    # Python aborts if it ends while a daemon thread holds the lock of sys.stdout.
    line = json.dumps({"type": type, **members}).encode() + b"\n"
    with reporting:
        while line:
            written = os.write(1, line)
            line = line[written:]


def gate_of(name):
    return gates.setdefault(name, threading.Event())


def follow(delivery, event, tx, plan):
    for action in plan:
        match action:
            case ["sql", text]:
                tx.execute(text)
            case ["append", tag, payload, options]:
                tx.append(tag, payload, **options)
            case ["timer", name, delay_ms, tag, payload]:
                tx.set_timer(name, int(time.time() * 1000) + delay_ms, tag, payload)
            case ["commit", inner]:
                delivery.commit(event, lambda tx: follow(delivery, event, tx, inner))
            case ["fail", "error", text, _]:
                raise RuntimeError(text)
            case ["fail", kind, text, members]:
                raise Failure(kind, text, **members)
            case ["attempt", name, inner]:
                try:
                    follow(delivery, event, tx, inner)
                    report("attempted", name=name, error=None)
                except Exception as error:
                    report("attempted", name=name, error=str(error))
            case ["detach", inner]:
                threading.Thread(
                    target=follow, args=[delivery, event, tx, inner]
                ).start()
            case ["gate", name]:
                report("waiting", name=name)
                gate_of(name).wait()
            case ["await", name]:
                report("waiting", name=name)
                (delivery.cancelled if name == "cancel" else delivery.stopping).wait()
            case ["signal", name]:
                signal.raise_signal(signal.Signals[name])
            case _:
                raise ValueError(f"there is no action {action}")


def plan_of(event):
    payload = json.loads(event.payload)
    if not isinstance(payload, dict):
        return []
    if event.failure:
        return payload.get("on_dead", [])
    count = calls.get(event.id, settings.get("skip", 0))
    calls[event.id] = count + 1
    plans = payload.get("plans", [[]])
    return plans[min(count, len(plans) - 1)]


def handler_of(subscriber, tags, kind, on_dead=False, **rest):
    def handle(delivery):
        described = [dataclasses.asdict(event) for event in delivery.events]
        report("called", subscriber=subscriber, events=described)
        plans = [plan_of(event) for event in delivery.events]
        try:
            for event, plan in zip(delivery.events, plans):
                follow(delivery, event, getattr(delivery, "tx", None), plan)
        finally:
            report("returned", subscriber=subscriber)

    make = OnDead if on_dead else {"sets": Sets, "adds": Adds, "calls": Calls}[kind]
    return make(subscriber, tags, handle, **rest)


def open_gates():
    for line in open(0, closefd=False):
        gate_of(line.strip()).set()
    os._exit(0)


worker = Worker(settings["options"], [handler_of(**it) for it in settings["handlers"]])
threading.Thread(target=open_gates, daemon=True).start()
signal.signal(signal.SIGTERM, lambda *_: worker.stop())
try:
    report(**worker.work(drain=settings.get("drain", False)))
except EngineError as error:
    report("error", error=str(error))
    sys.exit(1)
