"""Text, vector and hybrid search, with an optional reranker."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import pyarrow as pa

from . import _arguments, _native, _parameters, _sql
from ._parameters import Params
from .errors import InvalidInputError
from .results import Result, warn

TextQuery = str | Mapping[str, Any]
Syntax = Literal["web"] | None
Route = tuple[str, str] | tuple[str, list[float], str]
# A hybrid search has routes, each with a weight and a limit, and then a ranker and a number of candidates.
Hybrid = tuple[list[tuple[Route, float, int | None]], str, int | None]
SearchRequest = Route | tuple[str, str, list[list[float]]] | Hybrid
# Takes the query and the candidate rows, and returns a score for each row.
Reranker = Callable[[Any, pa.Table], Any]

_RERANK_CANDIDATES = 50


def query_text(query: TextQuery, syntax: Syntax = None) -> str:
    """Returns a query as the engine takes it: plain words, or JSON."""
    if syntax == "web":
        query = {"query_string": {"query": _arguments.text("query", query)}}
    elif syntax is not None:
        _arguments.refuse("syntax", "'web' or None", syntax)
    if isinstance(query, str):
        return _arguments.text("query", query)
    if not isinstance(query, Mapping) or [isinstance(body, Mapping) for body in query.values()] != [True]:
        _arguments.refuse("query", "a str, or a dict such as {'match': {'query': 'words'}}", query)
    try:
        return json.dumps(query, allow_nan=False, default=_as_json)
    except (TypeError, ValueError) as error:
        raise InvalidInputError(f"query cannot be written as JSON: {error}") from error


def _as_json(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"it has a {type(value).__name__}")


def options_text(options: Mapping[str, object]) -> str:
    """Returns the options of a search or an index as the engine takes them."""
    settings = [f"{name}={value}" for name, value in _sql.options("options", options).items()]
    for setting in settings:
        if ";" in setting or "," in setting:
            _arguments.refuse("an option", "one name and one value", setting)
    return ";".join(settings)


def _vector(pinned: _native.Snapshot, column: str, given: object) -> list[float]:
    if isinstance(given, str):
        return pinned.embed(column, _arguments.text("vector", given))
    return _arguments.vector("vector", given)


@dataclass(slots=True)
class Search:
    """The arguments that every kind of search shares: the version, the page, the columns and the filter."""

    pinned: _native.Snapshot
    offset: int
    k: int
    columns: str | Iterable[str] | None
    filter: str | None
    params: Params

    def run(self, request: SearchRequest) -> pa.Table:
        """Returns one page of the best rows."""
        rows, warnings = self.pinned.search(
            request,
            (_arguments.whole("offset", self.offset), _arguments.whole("k", self.k)),
            _arguments.optional_names("columns", self.columns),
            _arguments.optional_text("filter", self.filter),
            _parameters.of_filter(self.filter, self.params),
        )
        warn(warnings)
        return pa.Table.from_batches([rows])

    def result(self, request: SearchRequest, query: object, rerank: Reranker | None, count: int | None) -> Result:
        """Like `run`. With `rerank`, it scores the best `count` rows again, and returns a page of that order."""
        if rerank is None:
            if count is not None:
                raise InvalidInputError("rerank_candidates is given, and rerank is not")
            return Result(self.run(request))
        if not callable(rerank):
            _arguments.refuse("rerank", "callable", rerank)
        offset, k = _arguments.whole("offset", self.offset), _arguments.whole("k", self.k)
        count = (
            max(_RERANK_CANDIDATES, offset + k)
            if count is None
            else _arguments.whole("rerank_candidates", count, offset + k)
        )
        shown = _arguments.optional_names("columns", self.columns)
        read = None if shown is None else list(dict.fromkeys([*self.pinned.schema().names, "_score", *shown]))
        found = Search(self.pinned, 0, count, read, self.filter, self.params).run(request)
        given = _arguments.items("the result of rerank", rerank(query, found)) if len(found) else []
        scores = pa.array([_arguments.finite("each score of rerank", score) for score in given], pa.float32())
        if len(scores) != len(found):
            raise InvalidInputError(f"rerank gave {len(scores)} scores for {len(found)} candidates")
        found = found.set_column(found.column_names.index("_score"), "_score", scores)
        page = found.sort_by([("_score", "descending")]).slice(offset, k)
        return Result(page if shown is None else page.select(shown))


class Searchable(ABC):
    """The searches of a snapshot or a table.

    Each takes `rerank`, a function of the query and a pyarrow table of candidates with all their columns. It returns a
    score for each candidate, which becomes its `_score`. There are `rerank_candidates` of them, by default 50.
    """

    @abstractmethod
    def _read(self) -> _native.Snapshot: ...

    def search_text(
        self,
        column: str,
        query: TextQuery,
        k: int = 10,
        *,
        syntax: Syntax = None,
        offset: int = 0,
        columns: str | Iterable[str] | None = None,
        filter: str | None = None,
        params: Params = None,
        rerank: Reranker | None = None,
        rerank_candidates: int | None = None,
    ) -> Result:
        """Returns the best `k` rows for some words or a JSON query. By default they have all columns and `_score`.

        With `syntax="web"`, the query is what someone typed into a search box, and no text is a syntax error.
        """
        request = _arguments.text("column", column), query_text(query, syntax)
        return Search(self._read(), offset, k, columns, filter, params).result(
            request, query, rerank, rerank_candidates
        )

    def search_vector(
        self,
        column: str,
        vector: str | Iterable[float] | Iterable[Iterable[float]],
        k: int = 10,
        *,
        offset: int = 0,
        columns: str | Iterable[str] | None = None,
        filter: str | None = None,
        params: Params = None,
        rerank: Reranker | None = None,
        rerank_candidates: int | None = None,
        **options: object,
    ) -> Result:
        """Returns the `k` rows nearest to `vector`. By default they have all columns, `_score` and `_distance`.

        A `str` is embedded by the function that computes the column. If `vector` is a matrix, returns `k` rows for each
        of its rows, whose position from 0 is in the column `_query`.
        """
        pinned, name, settings = self._read(), _arguments.text("column", column), options_text(options)
        given = vector if isinstance(vector, str) else _arguments.items("vector", vector)
        request: SearchRequest
        if getattr(vector, "ndim", 1) == 2 or (given and _arguments.is_list(given[0])):
            if rerank is not None:
                raise InvalidInputError("rerank takes one query, and vector is a matrix")
            request = name, settings, [_arguments.vector("each row of vector", row) for row in given]
        else:
            request = name, _vector(pinned, name, given), settings
        return Search(pinned, offset, k, columns, filter, params).result(request, vector, rerank, rerank_candidates)

    def search_hybrid(
        self,
        vectors: Mapping[str, str | Iterable[float]],
        texts: Mapping[str, TextQuery],
        k: int = 10,
        *,
        ranker: str = "rrf",
        weights: Mapping[str, float] | None = None,
        candidates: int | None = None,
        syntax: Syntax = None,
        offset: int = 0,
        columns: str | Iterable[str] | None = None,
        filter: str | None = None,
        params: Params = None,
        rerank: Reranker | None = None,
        rerank_candidates: int | None = None,
    ) -> Result:
        """Combines vector and text searches, and returns the best `k` rows. The dicts are keyed by column name.

        The query that `rerank` gets is the first of `texts`, or else of `vectors`.
        """
        vectors, texts = _arguments.mapping("vectors", vectors), _arguments.mapping("texts", texts)
        by_column = _arguments.mapping("weights", {} if weights is None else weights)
        if unused := [name for name in by_column if name not in vectors and name not in texts]:
            raise InvalidInputError(f"weights names '{unused[0]}', which is in neither vectors nor texts")
        pinned = self._read()
        routes: list[Route] = [(name, _vector(pinned, name, vector), "") for name, vector in vectors.items()]
        routes += [(name, query_text(query, syntax)) for name, query in texts.items()]
        request: Hybrid = (
            [(route, _arguments.finite("a weight", by_column.get(route[0], 1)), None) for route in routes],
            _arguments.text("ranker", ranker),
            _arguments.optional_whole("candidates", candidates),
        )
        query = next(iter([*texts.values(), *vectors.values()]), None)
        return Search(pinned, offset, k, columns, filter, params).result(request, query, rerank, rerank_candidates)
