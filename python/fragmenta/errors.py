"""Exceptions, sorted by what the caller does next."""


class FragmentaError(Exception):
    """Any failure. Unless its class says otherwise, nothing was committed."""


class InvalidInputError(FragmentaError, ValueError):
    """The request is wrong, and will be wrong again."""


class NotFoundError(FragmentaError, LookupError):
    """Something was named that does not exist."""


class AlreadyExistsError(FragmentaError):
    """A name is taken."""


class ConflictError(FragmentaError):
    """Other writers kept changing what this one relied on."""


class CorruptError(FragmentaError):
    """A file is missing, or is not what was written."""


class UnsupportedError(FragmentaError):
    """This release cannot do that, or cannot read what a later one wrote."""


class StorageError(FragmentaError, OSError):
    """The disk or the network failed."""


class TaskError(FragmentaError):
    """The executor gave up on a task. Its own exception is the cause."""


class UnknownOutcomeError(FragmentaError):
    """A commit may or may not have happened. The table's history will tell."""


class UnindexedError(FragmentaError):
    """A write was committed, and must not be repeated. The refresh or the wait that followed it failed."""


class FragmentaWarning(UserWarning):
    """A statement or a scan left something out, as the fast search mode does."""
