"""What a handler is given, and how it ends."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from database import Transaction

Message = dict[str, Any]


@dataclass(frozen=True)
class Event:
    id: str
    tag: str
    payload: str  # the JSON text, as it was appended
    key: str | None
    group: str | None
    headers: Mapping[str, str]
    attempt: int
    created_at: int
    idempotency_key: str | None  # only for `calls`
    failure: Mapping[str, Any] | None  # only for `on_dead`


@dataclass(frozen=True)
class Delivery:
    events: Sequence[Event]  # one, unless the handler takes batches
    stopping: threading.Event  # the worker stops, but the handler may still finish
    cancelled: threading.Event  # the handler can commit nothing any more


@dataclass(frozen=True)
class Effect(Delivery):
    """What a `sets` or `adds` handler gets."""

    tx: Transaction


@dataclass(frozen=True)
class Call(Delivery):
    """What a `calls` handler gets. `commit` records an event's result, once."""

    commit: Callable[[Event, Callable[[Transaction], object]], None]


@dataclass(frozen=True)
class Subscription:
    subscriber: str
    tags: Sequence[str]
    batch: bool = field(default=False, kw_only=True)
    options: Mapping[str, object] | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class Sets(Subscription):
    handle: Callable[[Effect], object]


@dataclass(frozen=True)
class Adds(Subscription):
    handle: Callable[[Effect], object]


@dataclass(frozen=True)
class OnDead(Adds):
    """Compensates for an earlier handler that has the same subscriber and tags."""


@dataclass(frozen=True)
class Calls(Subscription):
    handle: Callable[[Call], object]


Handler = Sets | Adds | Calls


class Failure(Exception):
    """Raise one to choose what follows. Any other exception is of the kind `error`."""

    def __init__(
        self,
        kind: Literal["permanent", "retry_after", "snooze", "pause", "timeout"],
        text: str,
        delay_ms: int | None = None,
        hold: Literal["group", "subscriber"] | None = None,
        hold_ms: int | None = None,
    ) -> None:
        super().__init__(text)
        self.members = dict(kind=kind, delay_ms=delay_ms, hold=hold, hold_ms=hold_ms)
