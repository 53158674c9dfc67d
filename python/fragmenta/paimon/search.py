"""Searches that return row ids and scores."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from .. import _arguments
from ..errors import InvalidInputError
from ..search import Route, Search, SearchRequest, options_text, query_text
from ..table import Table
from .predicate import Filtered

Value = TypeVar("Value")


@dataclass(frozen=True)
class ScoredGlobalIndexResult:
    """The rows that a search found. Give it to a scan's `with_global_index_result` to read them."""

    _scores: dict[int, float]

    def results(self) -> list[int]:
        """Returns the row ids, in ascending order."""
        return sorted(self._scores)

    def score_getter(self) -> Callable[[int], float]:
        """Returns a function from one of the row ids to its score. A higher score is better."""
        return self._scores.__getitem__


def _given(value: Value | None, method: str) -> Value:
    if value is None:
        raise InvalidInputError(f"the search needs a call of {method}")
    return value


class _SearchBuilder(Filtered):
    def __init__(self, table: Table) -> None:
        self._table = table

    def _run(self, request: SearchRequest) -> ScoredGlobalIndexResult:
        limit = _given(self._limit, "with_limit")
        rows = Search(self._table._read(), 0, limit, ["_rowid", "_score"], *self._condition()).run(request)
        return ScoredGlobalIndexResult(dict(zip(*rows.to_pydict().values(), strict=True)))


class VectorSearchBuilder(_SearchBuilder):
    """Finds the rows nearest to a vector."""

    _column: str | None = None
    _vector: list[float] | None = None
    _options: Mapping[str, object] = {}

    def with_vector_column(self, name: str) -> "VectorSearchBuilder":
        """Sets the column to search."""
        self._column = _arguments.text("name", name)
        return self

    def with_query_vector(self, vector: Iterable[float]) -> "VectorSearchBuilder":
        """Sets the query."""
        self._vector = _arguments.vector("vector", vector)
        return self

    def with_options(self, options: Mapping[str, object]) -> "VectorSearchBuilder":
        """Sets options of the search."""
        self._options = {**self._options, **_arguments.mapping("options", options)}
        return self

    def with_option(self, key: str, value: object) -> "VectorSearchBuilder":
        """Sets one option of the search."""
        return self.with_options({key: value})

    def execute_local(self) -> ScoredGlobalIndexResult:
        """Runs the search on the latest version."""
        column, vector = _given(self._column, "with_vector_column"), _given(self._vector, "with_query_vector")
        return self._run((column, vector, options_text(self._options)))


class FullTextSearchBuilder(_SearchBuilder):
    """Finds the rows that best match some words."""

    _route: Route | None = None

    def with_query(self, field_name: str, query: str) -> "FullTextSearchBuilder":
        """Sets the column, and the query as words or JSON."""
        self._route = _arguments.text("field_name", field_name), query_text(query)
        return self

    def execute_local(self) -> ScoredGlobalIndexResult:
        """Runs the search on the latest version."""
        return self._run(_given(self._route, "with_query"))


class HybridSearchBuilder(_SearchBuilder):
    """Combines vector and text searches."""

    _ranker = "rrf"
    _routes: tuple[tuple[Route, float, int | None], ...] = ()

    def add_vector_route(
        self,
        vector_column: str,
        vector: Iterable[float],
        limit: int,
        weight: float = 1.0,
        options: Mapping[str, object] | None = None,
    ) -> "HybridSearchBuilder":
        """Adds a search for the `limit` rows nearest to `vector`."""
        column = _arguments.text("vector_column", vector_column)
        return self._add((column, _arguments.vector("vector", vector), options_text(options or {})), weight, limit)

    def add_full_text_route(
        self, field_name: str, query: str, limit: int, weight: float = 1.0
    ) -> "HybridSearchBuilder":
        """Adds a search for the `limit` rows that best match `query`."""
        return self._add((_arguments.text("field_name", field_name), query_text(query)), weight, limit)

    def _add(self, route: Route, weight: float, limit: int) -> "HybridSearchBuilder":
        self._routes += ((route, _arguments.finite("weight", weight), _arguments.whole("limit", limit)),)
        return self

    def with_ranker(self, ranker: str) -> "HybridSearchBuilder":
        """Sets how the routes are combined. The default is `rrf`."""
        self._ranker = _arguments.text("ranker", ranker)
        return self

    def with_rrf_ranker(self) -> "HybridSearchBuilder":
        """Combines the routes by their ranks."""
        return self.with_ranker("rrf")

    def with_weighted_score_ranker(self) -> "HybridSearchBuilder":
        """Combines the routes by their scores."""
        return self.with_ranker("weighted_score")

    def execute_local(self) -> ScoredGlobalIndexResult:
        """Runs the search on the latest version."""
        return self._run((list(self._routes), self._ranker, None))
