"""Reading one version of a table."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import pyarrow as pa

from . import _arguments, _native, _parameters, _sql
from ._parameters import Params
from .errors import InvalidInputError
from .results import ArrowSource, Constraint, Result, Status, tracked, warn

Order = str | Iterable[str | tuple[str, Literal["ascending", "descending"]]]
TextQuery = str | Mapping[str, Any]
Syntax = Literal["web"] | None
Route = tuple[str, str] | tuple[str, list[float], str]
# One search, a search for many vectors, or the weighted routes, the ranker and the candidates of a hybrid search.
SearchRequest = Route | tuple[str, str, list[list[float]]] | tuple[list[tuple[Route, float]], str, int | None]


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


def _order(order_by: Order) -> list[tuple[str, bool]]:
    """Returns the sort columns, each with whether it is descending."""
    if isinstance(order_by, set | frozenset):
        _arguments.refuse("order_by", "a list", order_by)
    order = []
    for term in [order_by] if isinstance(order_by, str) else _arguments.items("order_by", order_by):
        match (term, "ascending") if isinstance(term, str) else term:
            case (str(name), "ascending" | "descending" as way):
                order.append((_arguments.text("order_by", name), way == "descending"))
            case _:
                _arguments.refuse(
                    "each of order_by", "a name, or a pair of a name and 'ascending' or 'descending'", term
                )
    return order


@dataclass(frozen=True)
class Scan(ArrowSource):
    """A read of one version of a table. It is lazy, and runs again each time that its rows are requested."""

    _snapshot: _native.Snapshot = field(repr=False)
    columns: list[str] | None = None
    filter: str | None = None
    order: list[tuple[str, bool]] = field(default_factory=list)
    limit: int | None = None
    batch_size: int | None = None
    fragment: int | None = None
    _params: _native.Parameters | None = field(default=None, repr=False)

    def _read_from(self) -> list[_native.Snapshot]:
        return [self._snapshot]

    @property
    def schema(self) -> pa.Schema:
        """The names and types of the columns."""
        return self._snapshot.plan(self)[0]

    def explain(self) -> str:
        """Returns a one-line plan, which names each index that the scan will use."""
        return self._snapshot.plan(self)[1]

    def count(self) -> int:
        """Returns the number of rows. Where an index answers the filter exactly, no column is read."""
        _, batches, warnings = self._snapshot.batches(replace(self, columns=[], order=[], batch_size=None))
        warn(warnings)
        return sum(batch.num_rows for batch in batches)

    def to_reader(self) -> pa.RecordBatchReader:
        """Returns the rows as a stream of batches."""
        schema, batches, warnings = self._snapshot.batches(self)
        warn(warnings)
        return tracked(pa.RecordBatchReader.from_batches(schema, batches), self._read_from())

    def to_arrow(self) -> pa.Table:
        """Returns the rows as a pyarrow table."""
        schema, batches, warnings = self._snapshot.batches(self)
        warn(warnings)
        return pa.Table.from_batches(batches, schema)


@dataclass(frozen=True)
class Fragment:
    """Some rows of one partition, and the name and size of each file that holds them."""

    _snapshot: "Snapshot" = field(repr=False)
    id: int
    partition: str | None
    rows: int
    deleted_rows: int
    files: list[tuple[str, int]]

    def scan(
        self, columns: str | Iterable[str] | None = None, filter: str | None = None, *, params: Params = None
    ) -> Scan:
        """Returns a scan of only this fragment."""
        return replace(self._snapshot.scan(columns, filter, params=params), fragment=self.id)


class Snapshot:
    """One version of a table. Later commits do not change what it reads."""

    def __init__(self, native: _native.Snapshot) -> None:
        self._pinned = native

    def _read(self) -> _native.Snapshot:
        return self._pinned

    def _read_from(self) -> list[_native.Snapshot]:
        return [self._read()]

    @property
    def version(self) -> int:
        """The version number."""
        return self._read().version()

    @property
    def schema(self) -> pa.Schema:
        """The names and types of the columns."""
        return self._read().schema()

    def scan(
        self,
        columns: str | Iterable[str] | None = None,
        filter: str | None = None,
        *,
        params: Params = None,
        order_by: Order = (),
        limit: int | None = None,
        batch_size: int | None = None,
    ) -> Scan:
        """Returns a scan of the rows that match the SQL condition `filter`. `columns` may include `_rowid`.

        Here and beside every other filter, `params` is a list of values for `$1` or `?`, or a dict for `$name`.
        """
        return Scan(
            self._read(),
            _arguments.optional_names("columns", columns),
            _arguments.optional_text("filter", filter),
            _order(() if order_by is None else order_by),
            _arguments.optional_whole("limit", limit),
            _arguments.optional_whole("batch_size", batch_size, 1),
            _params=_parameters.of_filter(filter, params),
        )

    def count(self, filter: str | None = None, *, params: Params = None) -> int:
        """Returns the number of rows that match `filter`."""
        return self.scan(filter=filter, params=params).count()

    def take(self, row_ids: Iterable[int], columns: str | Iterable[str] | None = None) -> Result:
        """Returns the rows with these values of `_rowid`, in the order given."""
        rows = [_arguments.whole("each of row_ids", row, 0, 2**64 - 1) for row in _arguments.items("row_ids", row_ids)]
        pinned = self._read()
        names = pinned.schema().names if columns is None else _arguments.names("columns", columns)
        found, warnings = pinned.take(rows, names)
        warn(warnings)
        return Result(pa.Table.from_batches([found]))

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
    ) -> Result:
        """Returns the best `k` rows for some words or a JSON query. By default they have all columns and `_score`.

        With `syntax="web"`, the query is what someone typed into a search box, and no text is a syntax error.
        """
        request = _arguments.text("column", column), query_text(query, syntax)
        return self._search(request, (offset, k), columns, filter, params)

    def search_vector(
        self,
        column: str,
        vector: Iterable[float] | Iterable[Iterable[float]],
        k: int = 10,
        *,
        offset: int = 0,
        columns: str | Iterable[str] | None = None,
        filter: str | None = None,
        params: Params = None,
        **options: object,
    ) -> Result:
        """Returns the `k` rows nearest to `vector`. By default they have all columns, `_score` and `_distance`.

        If `vector` is a matrix, returns `k` rows for each of its rows, whose position from 0 is in the column `_query`.
        """
        settings = [f"{name}={value}" for name, value in _sql.options("options", options).items()]
        for setting in settings:
            if ";" in setting or "," in setting:
                _arguments.refuse("an option", "one name and one value", setting)
        name, given = _arguments.text("column", column), _arguments.items("vector", vector)
        request: SearchRequest
        if getattr(vector, "ndim", 1) == 2 or (given and _arguments.is_list(given[0])):
            request = name, ";".join(settings), [_arguments.vector("each row of vector", row) for row in given]
        else:
            request = name, _arguments.vector("vector", given), ";".join(settings)
        return self._search(request, (offset, k), columns, filter, params)

    def search_hybrid(
        self,
        vectors: Mapping[str, Iterable[float]],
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
    ) -> Result:
        """Combines vector and text searches, and returns the best `k` rows. The dicts are keyed by column name."""
        vectors, texts = _arguments.mapping("vectors", vectors), _arguments.mapping("texts", texts)
        by_column = _arguments.mapping("weights", {} if weights is None else weights)
        if unused := [name for name in by_column if name not in vectors and name not in texts]:
            raise InvalidInputError(f"weights names '{unused[0]}', which is in neither vectors nor texts")
        routes: list[Route] = [(name, _arguments.vector("a vector", vector), "") for name, vector in vectors.items()]
        routes += [(name, query_text(query, syntax)) for name, query in texts.items()]
        weighted = [(route, _arguments.finite("a weight", by_column.get(route[0], 1))) for route in routes]
        candidates = None if candidates is None else _arguments.whole("candidates", candidates)
        return self._search(
            (weighted, _arguments.text("ranker", ranker), candidates), (offset, k), columns, filter, params
        )

    def _search(
        self,
        request: SearchRequest,
        page: tuple[int, int],
        columns: str | Iterable[str] | None,
        filter: str | None,
        params: Params,
    ) -> Result:
        names = _arguments.optional_names("columns", columns)
        filter = _arguments.optional_text("filter", filter)
        rows, warnings = self._read().search(
            request,
            (_arguments.whole("offset", page[0]), _arguments.whole("k", page[1])),
            names,
            filter,
            _parameters.of_filter(filter, params),
        )
        warn(warnings)
        return Result(pa.Table.from_batches([rows]))

    def fragments(self) -> list[Fragment]:
        """Returns the fragments, in order."""
        pinned = self._read()
        return [Fragment(Snapshot(pinned), *own) for own in pinned.fragments()]

    def constraints(self) -> list[Constraint]:
        """Returns the keys and checks, oldest first."""
        return [Constraint(*fields) for fields in self._read().constraints()]

    def tags(self) -> dict[str, int]:
        """Returns the version that each tag names."""
        return dict(self._read().tags())

    def status(self) -> list[Status]:
        """Returns the status of each computed column and index, and of the table if it is a materialized view."""
        return [Status(*fields) for fields in self._read().status()]

    def stale_rows(self, column: str) -> list[int]:
        """Returns the ids of the rows that a refresh of a computed column would compute."""
        return self._read().stale_rows(_arguments.text("column", column))

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.scan().__arrow_c_stream__(requested_schema)
