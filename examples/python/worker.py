"""A client of `onceward attach`, as docs/protocol.md describes it."""

import json
import logging
import os
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from database import Connection, Pool, Sqlite
from handler import Calls, Handler, Message, OnDead, Sets
from run import Run

RESTART_PAUSE_S = 0.5


class EngineError(Exception):
    """The engine has refused to work, and says why."""


def connect(db: str, schema: str = "public") -> Connection:
    if not db.startswith(("postgres://", "postgresql://")):
        return Sqlite(db)
    from postgres import Postgres  # so that SQLite needs no psycopg

    return Postgres(db, schema)


def describe(handler: Handler) -> Message:
    kind = "sets" if isinstance(handler, Sets) else "adds"
    return {
        "subscriber": handler.subscriber,
        "tags": handler.tags,
        "kind": "calls" if isinstance(handler, Calls) else kind,
        "batch": handler.batch,
        "on_dead": isinstance(handler, OnDead),
        "options": handler.options,
    }


class Engine:
    """The child process. Any thread may send."""

    def __init__(self) -> None:
        self._sending = threading.Lock()
        self._process = subprocess.Popen(
            [os.environ.get("ONCEWARD_ENGINE", "onceward"), "attach"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            process_group=0,
        )

    def send(self, message: Message) -> None:
        """Does nothing once the engine has ended."""
        pipe = self._process.stdin
        with self._sending, suppress(BrokenPipeError):
            if pipe and not pipe.closed:
                pipe.write(json.dumps(message).encode() + b"\n")
                pipe.flush()

    def messages(self) -> Iterator[Message]:
        for line in self._process.stdout or ():
            if line.endswith(b"\n"):  # An engine that is killed may leave half a line.
                yield json.loads(line)

    def close(self) -> None:
        with self._sending, suppress(BrokenPipeError):
            if self._process.stdin:
                self._process.stdin.close()
        self._process.wait()


class Worker:
    """`options` has `db`, and any other setting of the worker's file."""

    def __init__(
        self, options: Mapping[str, object], handlers: Sequence[Handler]
    ) -> None:
        self._options = options
        self._handlers = handlers
        self._pool: Pool | None = None
        self._engine: Engine | None = None
        self._stopped = threading.Event()

    def work(self, drain: bool = False) -> Message:
        """Delivers until `stop`, or with `drain` until nothing is due.

        Gives the engine's last message. Raises `EngineError` if that is an error.
        """
        while not self._stopped.is_set():
            if last := self._attach(drain):
                if last["type"] == "error":
                    raise EngineError(last["error"])
                return last
            logging.warning("the engine has ended unexpectedly")
            self._stopped.wait(RESTART_PAUSE_S)
        return {"type": "stopped", "abandoned": 0}

    def stop(self) -> None:
        """Begins a stop, and returns at once. A signal's handler may call it."""

        def tell() -> None:
            self._stopped.set()
            if engine := self._engine:
                engine.send({"type": "stop"})

        # The thread that a signal interrupts may be holding a lock.
        threading.Thread(target=tell).start()

    def _attach(self, drain: bool) -> Message | None:
        engine = Engine()
        runs: dict[int, Run] = {}
        try:
            engine.send(
                {
                    "type": "hello",
                    "version": 1,
                    "options": self._options,
                    "handlers": [describe(handler) for handler in self._handlers],
                    "drain": drain,
                }
            )
            self._engine = engine
            if self._stopped.is_set():
                engine.send({"type": "stop"})
            for message in engine.messages():
                if message["type"] in ("stopped", "drained", "error"):
                    return message
                self._receive(message, engine, runs)
            return None
        finally:
            for run in runs.copy().values():
                run.cancel()
            engine.close()

    def _receive(self, message: Message, engine: Engine, runs: dict[int, Run]) -> None:
        def work(run: Run) -> None:
            run.work()
            del runs[run.id]

        match message["type"]:
            case "ready" if not self._pool:
                db, schema = str(self._options["db"]), message.get("schema") or ""
                self._pool = Pool(lambda: connect(db, schema), message["connections"])
            case "run" if self._pool:
                handler = self._handlers[message["handler"]]
                new = Run(message, handler, self._pool, engine.send)
                runs[new.id] = new
                # A handler that hangs must not keep the process from ending.
                threading.Thread(target=work, args=[new], daemon=True).start()
            case "prepared" if run := runs.get(message["id"]):
                run.prepared.put(message)
            case "cancel" if run := runs.get(message["id"]):
                run.cancel()
            case "stopping":
                for run in runs.copy().values():
                    run.stopping.set()
