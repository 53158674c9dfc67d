"""Filters, built by calls instead of written in SQL."""

from collections.abc import Iterable
from typing import TypeVar

from .. import _arguments
from .._sql import Predicate, column_test, identifier, join


class PredicateBuilder:
    """Builds predicates. As in SQL, a comparison with NULL is never true."""

    def equal(self, field: str, literal: object) -> Predicate:
        """`field = literal`."""
        return column_test(field, "= ?", literal)

    def not_equal(self, field: str, literal: object) -> Predicate:
        """`field <> literal`."""
        return column_test(field, "<> ?", literal)

    def less_than(self, field: str, literal: object) -> Predicate:
        """`field < literal`."""
        return column_test(field, "< ?", literal)

    def less_or_equal(self, field: str, literal: object) -> Predicate:
        """`field <= literal`."""
        return column_test(field, "<= ?", literal)

    def greater_than(self, field: str, literal: object) -> Predicate:
        """`field > literal`."""
        return column_test(field, "> ?", literal)

    def greater_or_equal(self, field: str, literal: object) -> Predicate:
        """`field >= literal`."""
        return column_test(field, ">= ?", literal)

    def is_null(self, field: str) -> Predicate:
        """`field IS NULL`."""
        return column_test(field, "IS NULL")

    def is_not_null(self, field: str) -> Predicate:
        """`field IS NOT NULL`."""
        return column_test(field, "IS NOT NULL")

    def is_in(self, field: str, literals: Iterable[object]) -> Predicate:
        """`field` equals one of `literals`."""
        return column_test(field, "= ANY(?)", list(literals))

    def between(self, field: str, included_lower_bound: object, included_upper_bound: object) -> Predicate:
        """`field` lies between the bounds, or equals one."""
        return column_test(field, "BETWEEN ? AND ?", included_lower_bound, included_upper_bound)

    def startswith(self, field: str, pattern_literal: str) -> Predicate:
        """`field` starts with this text."""
        return Predicate(f"starts_with({identifier(field)}, ?)", [pattern_literal])

    def contains(self, field: str, pattern_literal: str) -> Predicate:
        """`field` contains this text."""
        return Predicate(f"contains({identifier(field)}, ?)", [pattern_literal])

    @staticmethod
    def and_predicates(predicates: Iterable[Predicate]) -> Predicate | None:
        """All of `predicates`, or None if there are none."""
        return join(predicates, "AND")

    @staticmethod
    def or_predicates(predicates: Iterable[Predicate]) -> Predicate | None:
        """Any of `predicates`, or None if there are none."""
        return join(predicates, "OR")


class Filtered:
    """A builder that collects filters and a limit."""

    _predicate: Predicate | None = None
    _limit: int | None = None

    def with_filter(self: "Builder", predicate: Predicate | None) -> "Builder":
        """Keeps only the rows that pass `predicate`, and any earlier one."""
        self._predicate = join(filter(None, [self._predicate, predicate]), "AND")
        return self

    def with_partition_filter(self: "Builder", partition_filter: Predicate | None) -> "Builder":
        """The same as `with_filter`."""
        return self.with_filter(partition_filter)

    def with_limit(self: "Builder", limit: int) -> "Builder":
        """Sets the maximum number of rows."""
        self._limit = _arguments.whole("limit", limit)
        return self

    def _condition(self) -> tuple[str | None, list[object] | None]:
        return (None, None) if self._predicate is None else (self._predicate.text, self._predicate.values)


Builder = TypeVar("Builder", bound=Filtered)
