"""Exceptions, sorted by what the caller does next."""


class FragmentaError(Exception):
    """Any failure. Unless its class says otherwise, nothing was committed."""


class InvalidInputError(FragmentaError, ValueError):
    """The request is invalid, so repeating it will fail again."""


class ConstraintError(InvalidInputError):
    """A write would break a key or a check. The message names the constraint and the value."""


class MemoryLimitError(InvalidInputError):
    """Work that cannot spill to disk needs more memory than the limit allows. A higher limit may let it succeed."""


class NotFoundError(FragmentaError, LookupError):
    """The named table, column, index or other object does not exist."""


class AlreadyExistsError(FragmentaError):
    """An object with that name already exists."""


class ConflictError(FragmentaError):
    """A concurrent commit changed data that this write or transaction depended on. It is safe to try again."""


class CorruptError(FragmentaError):
    """A file is missing or damaged."""


class UnsupportedError(FragmentaError):
    """This release does not support the operation, or cannot read data that a later release wrote."""


class StorageError(FragmentaError, OSError):
    """The disk or the network failed."""


class InternalError(FragmentaError):
    """A bug in Fragmenta or in a library that it uses. The request was not at fault."""


class TaskError(FragmentaError):
    """A task failed in the executor. `__cause__` is the executor's own exception."""


class UnknownOutcomeError(FragmentaError):
    """A commit may or may not have happened. Check the table's history before repeating the write."""


class UnindexedError(FragmentaError):
    """A write was committed, and must not be repeated. The refresh or the wait that followed it failed."""


class FragmentaWarning(UserWarning):
    """A warning from a statement or a scan, for example that the fast search mode skipped unindexed rows."""
