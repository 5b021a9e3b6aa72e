"""One run, of one step. It has a thread of its own."""

import math
import queue
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any

from database import DatabaseError, Pool, Transaction, Unavailable
from handler import Call, Calls, Effect, Event, Failure, Handler, Message


class NotStarted(Exception):
    """It is too late to call the handler."""


class Reported(Exception):
    """A failure that is ready for the engine."""

    def __init__(self, failure: Message) -> None:
        super().__init__(failure["error"])
        self.failure = failure


def text_of(error: BaseException) -> str:
    return (str(error) or type(error).__name__)[:4096]


def failure_of(error: BaseException) -> Message:
    if isinstance(error, Reported):
        return error.failure
    failure: Message = {"kind": "error", "error": text_of(error)}
    if isinstance(error, Failure):
        failure.update(error.members)
    elif isinstance(error, Unavailable):
        failure["kind"] = "unavailable"
    elif isinstance(error, DatabaseError):
        failure["code"] = error.code
    return failure


def event_of(message: Any) -> Event:
    return Event(**{member.name: message.get(member.name) for member in fields(Event)})


class Run:
    def __init__(
        self,
        message: Message,
        handler: Handler,
        pool: Pool,
        send: Callable[[Message], None],
    ) -> None:
        self.id: int = message["id"]
        self.stopping = threading.Event()
        self.prepared: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._message = message
        self._step: Message = message["steps"][0]
        self._events = [event_of(event) for event in self._step["events"]]
        self._handler = handler
        self._pool = pool
        self._send = send
        self._cancelled = threading.Event()
        self._deadline = math.inf
        self._tx: Transaction | None = None
        self._committing = threading.Lock()
        self._failed_commit: Message | None = None
        self._returned = False

    def work(self) -> None:
        ended: Message = {"type": "ended", "id": self.id, "step": 0}
        try:
            if isinstance(self._handler, Calls):
                self._call(self._handler.handle)
            else:
                self._effect(self._handler.handle)
            ended["step"] = 1
        except BaseException as error:
            # An interrupted wait for a lock is no fault of the event.
            if self._deadline < math.inf or self._may_start():
                ended["failure"] = failure_of(error)
        self._send(ended)

    def cancel(self) -> None:
        """Returns at once, as the engine's messages must be read meanwhile."""
        self._cancelled.set()
        self.prepared.put({"error": "the run was cancelled"})
        if tx := self._tx:
            threading.Thread(target=tx.close, daemon=True).start()

    def _may_go_on(self) -> bool:
        return not self._cancelled.is_set() and time.monotonic() < self._deadline

    def _may_start(self) -> bool:
        late = time.time() * 1000 > self._message["start_by"]
        return self._may_go_on() and not late and not self.stopping.is_set()

    def _start(self) -> None:
        if not self._may_start():
            raise NotStarted
        self._deadline = time.monotonic() + self._message["timeout_ms"] / 1000
        self._send({"type": "started", "id": self.id, "step": 0})

    def _check_deadline(self) -> None:
        if not self._may_go_on():
            raise Failure("timeout", "the handler has passed its deadline")

    def _effect(self, handle: Callable[[Effect], object]) -> None:
        def body(events: Sequence[Event], tx: Transaction) -> None:
            self._start()
            if events:
                handle(Effect(events, self.stopping, self._cancelled, tx))

        self._transact(self._step["script"], self._events, self._may_start, body)

    def _call(self, handle: Callable[[Call], object]) -> None:
        self._start()
        try:
            handle(Call(self._events, self.stopping, self._cancelled, self._commit))
        finally:
            with self._committing:
                self._returned = True
            self._check_deadline()
            if self._failed_commit:  # even if the handler has caught it
                raise Reported(self._failed_commit)

    def _commit(self, event: Event, effect: Callable[[Transaction], object]) -> None:
        place = self._events.index(event)
        with self._committing:
            if self._returned:
                raise RuntimeError("commit was called after its handler had returned")
            self._check_deadline()
            self._send({"type": "prepare", "id": self.id, "step": 0, "event": place})
            answer = self.prepared.get()

            def record(new: Sequence[Event], tx: Transaction) -> None:
                self._send({"type": "started", "id": self.id, "step": 0})
                if new:
                    effect(tx)

            try:
                if not answer.get("script"):
                    raise RuntimeError(answer["error"])
                self._transact(answer["script"], [event], self._may_go_on, record)
            except Exception as error:
                self._failed_commit = failure_of(error)
                raise

    def _transact(
        self,
        script: Message,
        events: Sequence[Event],
        wanted: Callable[[], bool],
        body: Callable[[Sequence[Event], Transaction], object],
    ) -> None:
        """Runs a script. `body` gets the events that had no receipt yet."""
        connection = self._pool.begin(wanted)
        if not connection:
            raise NotStarted
        inherit = self._step.get("inherit") or {}
        tx = Transaction(self._pool, connection, inherit, self._cancelled)
        self._tx = tx
        try:
            self._check_deadline()  # A cancel may have just missed `_tx`.
            tx.run(script["first"])
            if script.get("receipts"):
                new = {row[0] for row in tx.run([script["receipts"]])}
                if len(new) < len(events):
                    events = [event for event in events if event.id in new]
            try:
                body(events, tx)
            except Exception as error:
                self._undo(script, tx, failure_of(error))
            self._finish(script, tx)
        finally:
            tx.close()

    def _undo(self, script: Message, tx: Transaction, failure: Message) -> None:
        tx.seal()
        self._check_deadline()
        try:
            tx.run(script["undo"])
        except Unavailable:
            raise
        except DatabaseError as error:
            failure["undo"] = {"error": text_of(error), "code": error.code}
        raise Reported(failure)

    def _finish(self, script: Message, tx: Transaction) -> None:
        tx.seal()
        self._check_deadline()
        try:
            tx.run(script["last"], commit=True)
        except DatabaseError as error:
            raise Reported({**failure_of(error), "at_commit": True}) from error
