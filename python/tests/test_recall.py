"""The default recall of the vector indexes on awkward data, against numpy's exact answer."""

from itertools import product

import numpy as np
import pyarrow as pa
import pytest

DIMENSION, ROWS, QUERIES = 16, 4000, 25


def placeholder(random, vectors, queries):
    vectors[random.random(len(vectors)) < 0.8] = vectors[0]


def noisy_placeholder(random, vectors, queries):
    crowd = random.random(len(vectors)) < 0.9
    vectors[crowd] = vectors[0] + random.normal(size=vectors[crowd].shape) / 1000


def zeros(random, vectors, queries):
    vectors[random.random(len(vectors)) < 0.7] = 0


def near_copies(random, vectors, queries):
    vectors[:] = vectors[np.arange(len(vectors)) // 20] + random.normal(size=vectors.shape) / 1000


def outliers(random, vectors, queries):
    vectors[::500] *= 1000
    vectors[7::1000] *= 1e12


def huge_dimension(random, vectors, queries):
    for own in vectors, queries:
        own[:, 0] += random.integers(3, size=len(own)) * 100_000


def distances(metric, vectors, query):
    vectors, query = vectors.astype("f8"), query.astype("f8")
    if metric == "l2":
        return ((vectors - query) ** 2).sum(1)
    with np.errstate(invalid="ignore"):
        lengths = np.linalg.norm(vectors, axis=1) * np.linalg.norm(query) if metric == "cosine" else 1
        return -(vectors @ query) / lengths


def recall(table, metric, vectors, queries):
    """A hit counts if it is as near as the true tenth, as far as 32-bit floats can tell."""
    found = []
    for query in queries:
        exact = distances(metric, vectors, query)
        tenth = np.sort(exact)[9]
        hits = table.search_vector("v", query, 10, columns="id").to_arrow()["id"].to_numpy()
        found.append((exact[hits] <= tenth + 5e-7 * abs(tenth)).sum() / 10)
    return np.mean(found)


def draw(shape, dimension, rows, queries, seed=1):
    random = np.random.default_rng(seed)
    centres = random.normal(size=(40, dimension))
    vectors, queries = (
        (centres[random.integers(40, size=count)] + random.normal(size=(count, dimension))).astype("f4")
        for count in (rows, queries)
    )
    shape(random, vectors, queries)
    return vectors, queries


def rows_of(vectors):
    column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    return pa.table({"id": np.arange(len(vectors)), "v": column})


@pytest.mark.parametrize("shape", [placeholder, noisy_placeholder, zeros, near_copies, outliers, huge_dimension])
@pytest.mark.parametrize(
    ("method", "metric"), [("ivf_flat", "l2"), *product(["ivf_sq", "ivf_rq"], ["l2", "cosine", "inner_product"])]
)
def test_recall_holds_after_a_refresh_and_a_merge(db, method, metric, shape):
    vectors, queries = draw(shape, DIMENSION, ROWS, QUERIES)
    rows = rows_of(vectors)
    table = db.create_table("t", rows[:3200])
    table.create_index("near", "v", method, metric=metric)
    table.append(rows[3200:])
    table.refresh_index("near")
    assert recall(table, metric, vectors, queries) >= 0.95
    table.optimize_index("near")
    assert recall(table, metric, vectors, queries) >= 0.95
