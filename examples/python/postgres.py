"""A connection to PostgreSQL, through psycopg 3."""

from collections.abc import Sequence
from contextlib import suppress

import psycopg
from psycopg.pq import TransactionStatus

from database import Connection, DatabaseError, Row, Unavailable


class Postgres(Connection):
    # A handler's advisory locks would outlast its transaction.
    rollback = ("ROLLBACK", "SELECT pg_advisory_unlock_all()")

    def __init__(self, url: str, schema: str) -> None:
        self.prefix = '"' + schema.replace('"', '""') + '".'
        try:
            self._db = psycopg.connect(
                url, autocommit=True, prepare_threshold=None, client_encoding="UTF8"
            )
        except psycopg.Error as error:
            raise Unavailable(str(error)) from error

    def query(self, sql: str, values: Sequence[object] = ()) -> list[Row]:
        if values:
            sql = sql.replace("%", "%%").replace("?", "%s")
        try:
            # With `binary` the server takes one statement only, so that none can
            # follow a ROLLBACK in the same text, and so pass the guard.
            cursor = self._db.execute(sql, values or None, binary=True)
            return cursor.fetchall() if cursor.description else []
        except psycopg.Error as error:
            kind = Unavailable if self._db.closed else DatabaseError
            raise kind(str(error), error.sqlstate) from error

    def try_begin(self) -> bool:
        self.query("BEGIN")
        return True

    def commit(self) -> None:
        self.query("COMMIT")

    def in_transaction(self) -> bool:
        return self._db.info.transaction_status != TransactionStatus.IDLE

    def interrupt(self) -> None:
        with suppress(psycopg.Error):
            self._db.cancel()

    def close(self) -> None:
        self._db.close()
