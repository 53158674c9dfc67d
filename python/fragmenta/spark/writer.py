"""Writing a DataFrame to a table."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql.datasource import DataSourceArrowWriter, WriterCommitMessage
from pyspark.sql.types import StructType

from .._sources import WriteOptions, rows
from ..errors import InvalidInputError, NotFoundError
from .location import TableLocation
from .types import arrow_field

_MODE = "partitionOverwriteMode"
_SESSION_MODE = f"spark.sql.sources.{_MODE}"


@dataclass
class _Staged(WriterCommitMessage):
    rows: bytes | None
    # Only a task can see the session's settings.
    session_mode: str | None


@dataclass(frozen=True)
class Writer(DataSourceArrowWriter):
    """Each task stages files, and the job commits them all. A vacuum removes the files of a failed job."""

    location: TableLocation
    options: WriteOptions
    overwrites: bool
    mode: str | None
    # If this write creates the table, the id of its draft.
    draft: int | None

    @classmethod
    def of(cls, given: Mapping[str, str], schema: StructType, overwrites: bool) -> "Writer":
        """Creates a writer from the options `given`. If the table does not exist, this starts a draft of it."""
        location = TableLocation.of(given, "rows_per_fragment", "partition_by", _MODE)
        size, columns, mode = given.get("rows_per_fragment"), given.get("partition_by"), given.get(_MODE)
        options = WriteOptions.of(
            int(size) if size and size.isdecimal() else size,
            partition_by=None if columns is None else [name.strip() for name in columns.split(",")],
        )
        if mode is not None and mode.lower() not in ("static", "dynamic"):
            raise InvalidInputError(f"{_MODE} must be static or dynamic, not '{mode}'")
        try:
            location.table()
        except NotFoundError:
            columns = pa.schema(map(arrow_field, schema.toNullable()))
            return cls(location, options, overwrites, mode, location.writes().start_draft(columns, options))
        return cls(location, options, overwrites, mode, None)

    def write(self, iterator: Iterator[pa.RecordBatch]) -> _Staged:
        """Stages one task's rows."""
        context = TaskContext.get()
        first = next(iterator, None)
        session_mode = None if context is None else context.getLocalProperty(_SESSION_MODE)
        if first is None:
            return _Staged(None, session_mode)
        source = rows(itertools.chain([first], iterator))
        return _Staged(self.location.writes().stage(source, self.options, self.draft), session_mode)

    def commit(self, messages: list[WriterCommitMessage | None]) -> None:
        """Commits what the tasks staged."""
        tasks = [message for message in messages if isinstance(message, _Staged)]
        staged = [task.rows for task in tasks if task.rows is not None]
        if self.draft is not None:
            self.location.writes().publish_draft(self.draft, staged)
        elif self.overwrites:
            self.location.writes().overwrite_staged(staged, self._is_dynamic(tasks))
        else:
            self.location.writes().append_staged(staged)

    def _is_dynamic(self, tasks: list[_Staged]) -> bool | None:
        """Returns the write's own option, or else the session's setting. None leaves it to the table's property."""
        mode = self.mode or next((task.session_mode for task in tasks), None)
        return None if mode is None else mode.lower() == "dynamic"

    def abort(self, messages: list[WriterCommitMessage | None]) -> None:
        """Removes a new table's files, unless every task succeeded: a commit that failed may still take effect."""
        if self.draft is not None and None in messages:
            self.location.writes().discard_draft(self.draft)
