"""Many query vectors in one call, against DuckDB's exact lateral join."""

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import fragmenta


def listed(vectors):
    return pa.FixedSizeListArray.from_arrays(vectors.astype("f4").ravel(), vectors.shape[1])


RANDOM = np.random.default_rng(1)
DOCS = pa.table({"id": np.arange(900), "kind": np.arange(900) % 3, "v": listed(RANDOM.normal(size=(900, 8)))})
MATRIX = RANDOM.normal(size=(40, 8)).astype("f4")
ASKED = pa.table({"id": np.arange(41), "v": pa.concat_arrays([listed(MATRIX), pa.nulls(1, DOCS["v"].type)])})


@pytest.fixture(params=[None, "ivf_flat", "ivf_sq", "ivf_rq"])
def docs(db, request):
    """Some rows are indexed, and some are not. An index this small has one list, and so misses nothing."""
    db.create_table("asked", ASKED)
    table = db.create_table("docs", DOCS[:800])
    if request.param:
        table.create_index("near", "v", request.param)
    table.append(DOCS[800:])
    return table


def rows(table):
    return list(zip(*table.to_pydict().values(), strict=True))


def exact(where="true", k=3, offset=0):
    peer = duckdb.connect()
    peer.register("docs", DOCS).register("asked", ASKED)
    nearest = (
        f"SELECT id, array_distance(d.v, q.v) AS far FROM docs d WHERE {where} ORDER BY far LIMIT {k} OFFSET {offset}"
    )
    return peer.sql(
        f"SELECT q.id, s.id FROM asked q, LATERAL ({nearest}) s WHERE q.v IS NOT NULL ORDER BY q.id, far"
    ).fetchall()


def test_a_matrix_gives_the_nearest_rows_of_each_of_its_rows(docs):
    found = docs.search_vector("v", MATRIX, 3, columns="id").to_arrow()
    assert found.column_names == ["_query", "id"]
    assert rows(found) == exact()
    page = docs.search_vector("v", MATRIX.tolist(), 3, columns=["id", "_query"], filter="kind = 1", offset=2).to_arrow()
    assert [(query, id) for id, query in rows(page)] == exact("kind = 1", offset=2)
    assert len(docs.search_vector("v", MATRIX[:0]).to_arrow()) == 0


def test_a_range_of_distances_holds_for_each_query(docs):
    found = docs.search_vector("v", MATRIX, 3, columns="id", min_distance=9).to_arrow()
    assert rows(found) == exact("array_distance(d.v, q.v) >= 3")


def test_a_lateral_search_gives_the_nearest_rows_of_each_row(db, docs):
    for joined, wanted in [
        (", LATERAL vector_search('docs', 'v', q.v, 3) s", exact()),
        (", vector_search('docs', 'v', q.v, 3) s WHERE q.id < 9", [row for row in exact() if row[0] < 9]),
        ("CROSS JOIN LATERAL vector_search('docs', 'v', q.v, 3, filter => 'kind = 1') s", exact("kind = 1")),
        ("JOIN LATERAL vector_search('docs', 'v', q.v, 3) s ON s.id > 450", [row for row in exact() if row[1] > 450]),
        ("LEFT JOIN LATERAL vector_search('docs', 'v', q.v, 3) s ON true", [*exact(), (40, None)]),
    ]:
        query = f"SELECT q.id AS asked, s.id AS found FROM asked q {joined} ORDER BY q.id, s._distance"
        assert rows(db.sql(query).to_arrow()) == wanted, joined


def test_a_bad_row_of_the_matrix_is_named(docs):
    with pytest.raises(fragmenta.InvalidInputError, match="dimension 2, and column 'v' has dimension 8"):
        docs.search_vector("v", [MATRIX[0], [1, 2]])
    with pytest.raises(fragmenta.InvalidInputError, match="each row of vector"):
        docs.search_vector("v", [MATRIX[0], None])
