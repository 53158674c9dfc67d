"""Each SQL engine behind one interface. An engine opens its files in the process that first uses it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..report import OURS
from ..trial import Trial
from .data import read


@dataclass
class Engine(ABC):
    """An engine, and the folder that holds its tables."""

    folder: Path

    @property
    def name(self) -> str:
        """Its label in a report."""
        return type(self).__name__

    @abstractmethod
    def load(self, table: str, parquet: Path) -> None:
        """Makes a table of the rows in a file."""

    @abstractmethod
    def sql(self, text: str, values: Sequence[object] | None = None) -> pa.Table:
        """Runs a statement, and returns its rows."""

    def fetch(self, text: str) -> pa.Table | list[tuple[Any, ...]]:
        """Runs a query for a few rows, and returns them in the form that is quickest for the engine."""
        return self.sql(text)


class Ours(Engine):
    """Fragmenta with its default settings."""

    @property
    def name(self) -> str:
        return OURS

    @cached_property
    def db(self) -> Any:
        """The database."""
        import fragmenta

        return fragmenta.connect(self.folder)

    def load(self, table: str, parquet: Path) -> None:
        self.db.create_table(table, read(parquet))

    def sql(self, text: str, values: Sequence[object] | None = None) -> pa.Table:
        return self.db.sql(text, values).to_arrow()


class DuckDB(Engine):
    """DuckDB on its own storage."""

    @cached_property
    def db(self) -> Any:
        """The database."""
        import duckdb

        self.folder.mkdir(exist_ok=True)
        db = duckdb.connect(self.folder / "peer.duckdb", config={"autoinstall_known_extensions": False})
        return db.execute("SET enable_progress_bar = false")

    def load(self, table: str, parquet: Path) -> None:
        self.db.execute(f"CREATE TABLE {table} AS FROM read_parquet(?)", [str(parquet)]).execute("CHECKPOINT")

    def sql(self, text: str, values: Sequence[object] | None = None) -> pa.Table:
        result = self.db.sql(text, params=values)
        return pa.table({}) if result is None else result.to_arrow_table()

    def fetch(self, text: str) -> list[tuple[Any, ...]]:
        return list(self.db.execute(text).fetchall())


class DataFusion(Engine):
    """DataFusion on the Parquet files as they were generated."""

    @cached_property
    def db(self) -> Any:
        """A context that knows every loaded table."""
        import datafusion

        context = datafusion.SessionContext()
        for path in self.folder.glob("*.parquet"):
            context.register_parquet(path.stem, path)
        return context

    def load(self, table: str, parquet: Path) -> None:
        self.folder.mkdir(exist_ok=True)
        (self.folder / f"{table}.parquet").hardlink_to(parquet)

    def sql(self, text: str, values: Sequence[object] | None = None) -> pa.Table:
        return self.db.sql(text).to_arrow_table()


def engines(trial: Trial, *peers: type[Engine]) -> list[Engine]:
    """Returns Fragmenta, and then those of `peers` that the run includes."""
    kinds: list[type[Engine]] = [Ours, *(peer for peer in peers if peer.__name__.lower() in trial.peers)]
    return [kind(trial.folder / kind.__name__.lower()) for kind in kinds]
