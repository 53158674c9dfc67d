"""Makes a failed call fail the transaction that it is in, as a failed SQL statement does."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Any])


def statement(method: Method) -> Method:
    """Decorates a method that runs SQL or writes, of an object that has a `_connection`.

    Any exception counts, including a value that is refused before it reaches the engine. Otherwise a caller that
    swallows the exception would commit only a part of its work.
    """

    @functools.wraps(method)
    def run(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return method(self, *args, **kwargs)
        except BaseException:
            self._connection.fail_transaction()
            raise

    return cast(Method, run)
