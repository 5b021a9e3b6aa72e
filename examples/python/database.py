"""Connections, and the guarded transaction that a handler gets."""

import json
import sqlite3
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

Row = tuple[Any, ...]
Statement = Sequence[str]  # its text, and then its values

# A wait for a connection or a lock looks this often whether it is still wanted.
PATIENCE_S = 0.05
TRACE = {"traceparent", "tracestate"}


class DatabaseError(Exception):
    """`code` is PostgreSQL's SQLSTATE, or SQLite's result code in decimal."""

    def __init__(self, text: str, code: str | None = None) -> None:
        super().__init__(text)
        self.code = code


class Unavailable(DatabaseError):
    """There is no connection to the database, or it was lost."""


class Connection(ABC):
    prefix = ""  # of the names of Onceward's tables
    rollback: Sequence[str] = ("ROLLBACK",)

    @abstractmethod
    def query(self, sql: str, values: Sequence[object] = ()) -> list[Row]:
        """Runs one statement. If there are values, each `?` stands for one."""

    @abstractmethod
    def try_begin(self) -> bool:
        """Begins a transaction, or gives False if the database is locked."""

    @abstractmethod
    def commit(self) -> None:
        """Commits. This is the only way to do so."""

    @abstractmethod
    def in_transaction(self) -> bool:
        """Says whether a transaction is open, even one that has failed."""

    @abstractmethod
    def interrupt(self) -> None:
        """Ends the statement that another thread is running."""

    @abstractmethod
    def close(self) -> None:
        """Closes the connection, whatever its state."""


class Sqlite(Connection):
    def __init__(self, path: str) -> None:
        self._may_commit = False
        self._refused_commit = False
        try:
            self._db = sqlite3.connect(
                path, PATIENCE_S, isolation_level=None, check_same_thread=False
            )
            self._db.execute("PRAGMA synchronous = FULL")
            self._db.execute("PRAGMA wal_autocheckpoint = 0")
            self._db.execute("PRAGMA foreign_keys = ON")
        except sqlite3.Error as error:
            raise Unavailable(str(error)) from error
        self._db.set_authorizer(self._authorize)

    def _authorize(self, action: int, what: str | None, *_: str | None) -> int:
        commits = action == sqlite3.SQLITE_TRANSACTION and what == "COMMIT"
        if commits and not self._may_commit:
            self._refused_commit = True
            return sqlite3.SQLITE_DENY
        return sqlite3.SQLITE_OK

    def query(self, sql: str, values: Sequence[object] = ()) -> list[Row]:
        self._refused_commit = False
        try:
            return self._db.execute(sql, values).fetchall()
        except sqlite3.Error as error:
            if self._refused_commit:
                self._db.rollback()
            raise self._translate(error) from error

    def try_begin(self) -> bool:
        try:
            self._db.execute("BEGIN IMMEDIATE")
        except sqlite3.Error as error:
            if error.sqlite_errorname.startswith("SQLITE_BUSY"):
                return False
            raise self._translate(error) from error
        return True

    def commit(self) -> None:
        # A statement is authorized when it is prepared, and `commit` caches none.
        self._may_commit = True
        try:
            self._db.commit()
        except sqlite3.Error as error:
            raise self._translate(error) from error
        finally:
            self._may_commit = False

    def in_transaction(self) -> bool:
        return self._db.in_transaction

    def interrupt(self) -> None:
        self._db.interrupt()

    def close(self) -> None:
        self._db.close()

    @staticmethod
    def _translate(error: sqlite3.Error) -> DatabaseError:
        code = getattr(error, "sqlite_errorcode", None)
        return DatabaseError(str(error), None if code is None else str(code))


class Pool:
    """Opens at most `size` connections, and keeps those that are idle."""

    def __init__(self, connect: Callable[[], Connection], size: int) -> None:
        self._connect = connect
        self._places = threading.Semaphore(size)
        self._idle: list[Connection] = []

    def begin(self, wanted: Callable[[], bool]) -> Connection | None:
        """Gives a connection in a transaction, or None once that is not wanted."""
        while not self._places.acquire(timeout=PATIENCE_S):
            if not wanted():
                return None
        connection = None
        try:
            with suppress(IndexError):
                connection = self._idle.pop()
            connection = connection or self._connect()
            while wanted():
                if connection.try_begin():
                    return connection
        except DatabaseError:
            if connection:
                connection.close()
            self._places.release()
            raise
        self.give_back(connection)
        return None

    def give_back(self, connection: Connection) -> None:
        """Rolls back what has not been committed."""
        try:
            if connection.in_transaction():
                for statement in connection.rollback:
                    connection.query(statement)
            self._idle.append(connection)
        except DatabaseError:
            connection.close()
        finally:
            self._places.release()


class Transaction:
    """A handler uses `execute`, `append` and `set_timer`. The rest is the run's."""

    def __init__(
        self,
        pool: Pool,
        connection: Connection,
        inherit: Mapping[str, Any],
        cancelled: threading.Event,
    ) -> None:
        self._pool = pool
        self._connection = connection
        self._inherit = inherit
        self._cancelled = cancelled
        self._busy = threading.Lock()
        self._closing = threading.Lock()
        self._sealed = False
        self._closed = False

    def execute(self, sql: str, *values: object) -> list[Row]:
        with self._busy:
            is_over = self._sealed or self._closed or self._cancelled.is_set()
            if is_over or not self._connection.in_transaction():
                raise DatabaseError("the handler's transaction has ended")
            return self._connection.query(sql, values)

    def append(
        self,
        tag: str,
        payload: object,
        key: str | None = None,
        group: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        self.execute(
            f"""INSERT INTO {self._connection.prefix}outbox_events
                  (event_tag, payload, ordering_key, group_key, headers)
                VALUES (?, ?, ?, ?, ?)""",
            tag,
            json.dumps(payload, allow_nan=False),
            key,
            *self._inherited(group, headers or {}),
        )

    def set_timer(self, name: str, due_at: int, tag: str, payload: object) -> None:
        """Sets or replaces a timer. `due_at` is in epoch milliseconds."""
        self.execute(
            f"""INSERT INTO {self._connection.prefix}outbox_timers
                  (name, due_at, event_tag, payload, group_key, headers)
                VALUES (?, ?, ?, ?, ?, ?)
                ON CONFLICT (name) DO UPDATE SET
                  due_at = excluded.due_at, event_tag = excluded.event_tag,
                  payload = excluded.payload, ordering_key = NULL,
                  group_key = excluded.group_key, headers = excluded.headers""",
            name,
            due_at,
            tag,
            json.dumps(payload, allow_nan=False),
            *self._inherited(None, {}),
        )

    def _inherited(
        self, group: str | None, own: Mapping[str, str]
    ) -> tuple[str | None, str]:
        headers: dict[str, str] = self._inherit.get("headers") or {}
        if any(name.lower() in TRACE for name in own):
            headers = {k: v for k, v in headers.items() if k.lower() not in TRACE}
        return group or self._inherit.get("group"), json.dumps({**headers, **own})

    def run(self, statements: Sequence[Statement], commit: bool = False) -> list[Row]:
        """Runs the engine's statements, and gives the rows of the last."""
        rows: list[Row] = []
        with self._busy:
            for sql, *values in statements:
                if self._closed:
                    raise DatabaseError("the run was cancelled")
                rows = self._connection.query(sql, values)
            if commit:
                self._connection.commit()
        return rows

    def seal(self) -> None:
        """Refuses the handler's statements from now on."""
        self._sealed = True

    def close(self) -> None:
        """Rolls back unless it has committed, even while the handler is running."""
        with self._closing:
            if self._closed:
                return
            self._closed = True
            while not self._busy.acquire(timeout=PATIENCE_S):
                self._connection.interrupt()
            self._busy.release()
            self._pool.give_back(self._connection)
