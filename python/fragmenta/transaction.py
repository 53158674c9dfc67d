"""Changes to any tables that commit together or not at all."""

from types import TracebackType
from typing import NoReturn

from . import _native
from ._location import refuse_transaction
from .function import Function
from .session import Session


class Transaction(Session):
    """An open transaction, as `Database.transaction` returns it. The tables that it returns belong to it.

    It reads the database as it was at the start, plus its own writes. After a failed statement or write, it takes only
    a rollback. A `with` block commits it at the end, or rolls it back if the block raises an exception.
    """

    def __init__(self, database: Session, connection: _native.Connection) -> None:
        super().__init__(connection, database._location)
        self._database = database

    def __reduce__(self) -> NoReturn:
        refuse_transaction()

    def commit(self) -> None:
        """Makes the changes durable and visible at once. The transaction ends, even if this raises an exception.

        After a `ConflictError` nothing was committed, and it is safe to run the transaction again.
        """
        self._connection.commit()

    def rollback(self) -> None:
        """Discards the changes. It does nothing if the transaction has already ended."""
        self._connection.abandon()

    def register_function(self, function: Function) -> None:
        """Registers `function` with the transaction and with its database. A rollback does not undo that."""
        super().register_function(function)
        self._database.register_function(function)

    def __enter__(self) -> "Transaction":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        try:
            if kind is None and self.in_transaction:
                self.commit()
        finally:
            self.rollback()
