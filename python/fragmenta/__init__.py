"""Tables as versioned Parquet fragments, whose indexes, columns and views refresh at the cost of what changed.

>>> db = fragmenta.connect("a/folder")
>>> users = db.create_table("users", {"id": [1, 2], "name": ["Ada", "Bo"]})
>>> users.create_index("by_name", "name")
>>> users.scan(filter="name = 'Bo'").to_arrow()
"""

from ._native import __version__
from .database import Database, connect
from .errors import (
    AlreadyExistsError,
    ConflictError,
    CorruptError,
    FragmentaError,
    FragmentaWarning,
    InternalError,
    InvalidInputError,
    MemoryLimitError,
    NotFoundError,
    StorageError,
    TaskError,
    UnindexedError,
    UnknownOutcomeError,
    UnsupportedError,
)
from .executor import Executor
from .function import Function
from .results import BackedUp, Finding, MaintenanceJob, Result, Status, Usage, Written
from .snapshot import Fragment, Scan, Snapshot
from .table import Table

__all__ = [
    "AlreadyExistsError",
    "BackedUp",
    "ConflictError",
    "CorruptError",
    "Database",
    "Executor",
    "Finding",
    "Fragment",
    "FragmentaError",
    "FragmentaWarning",
    "Function",
    "InternalError",
    "InvalidInputError",
    "MaintenanceJob",
    "MemoryLimitError",
    "NotFoundError",
    "Result",
    "Scan",
    "Snapshot",
    "Status",
    "StorageError",
    "Table",
    "TaskError",
    "UnindexedError",
    "UnknownOutcomeError",
    "UnsupportedError",
    "Usage",
    "Written",
    "__version__",
    "connect",
]
