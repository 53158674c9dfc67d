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
    ConstraintError,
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
from .progress import show_progress
from .results import BackedUp, Constraint, Finding, Imported, MaintenanceJob, Result, Status, Usage, Written
from .scan import Scan
from .session import Session
from .snapshot import Fragment, Snapshot
from .subscription import Subscription
from .table import Table
from .transaction import Transaction

__all__ = [
    "AlreadyExistsError",
    "BackedUp",
    "ConflictError",
    "Constraint",
    "ConstraintError",
    "CorruptError",
    "Database",
    "Executor",
    "Finding",
    "Fragment",
    "FragmentaError",
    "FragmentaWarning",
    "Function",
    "Imported",
    "InternalError",
    "InvalidInputError",
    "MaintenanceJob",
    "MemoryLimitError",
    "NotFoundError",
    "Result",
    "Scan",
    "Session",
    "Snapshot",
    "Status",
    "StorageError",
    "Subscription",
    "Table",
    "TaskError",
    "Transaction",
    "UnindexedError",
    "UnknownOutcomeError",
    "UnsupportedError",
    "Usage",
    "Written",
    "__version__",
    "connect",
    "show_progress",
]
