"""`docs/format.md` against the bytes: those of the fixtures, and those that are written today."""

import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import second_reader as reader
import xxhash

import fragmenta

FIXTURES = Path(__file__).parents[2] / "testkit/fixtures"
SALTS = [0x47B6137B, 0x44974D91, 0x8824AD5B, 0xA2B7289D, 0x705495C7, 0x2DF1424B, 0x9EFC4947, 0x5C6BFB31]


@pytest.fixture(scope="module", params=["format-1", "format-2", "new"])
def folder(request, tmp_path_factory):
    if request.param != "new":
        return FIXTURES / request.param
    new, port = tmp_path_factory.mktemp("format"), request.getfixturevalue("cluster").port
    subprocess.run([sys.executable, FIXTURES / "make.py", new, str(port)], check=True)
    return new


def table(folder, name):
    return reader.Table(reader.Database(folder), name)


@pytest.fixture(scope="module")
def items(folder):
    return table(folder, "items")


def word(number):
    return (number + 2**63).to_bytes(8, "big")


def entries(table, index, has_gaps):
    segments = table.segments(index)
    return {(key, rows[at]) for rows, *file in segments for key, at in reader.postings(*file, has_gaps)}


def test_the_messages_are_all_that_is_stored(folder):
    sealed = [path for path in folder.rglob("*") if path.suffix in (".edit", ".edits", ".root", ".chunk")]
    database = reader.Database(folder)
    stored = [*map(reader.unseal, sealed), *(edit for name in database.ids for edit in database.edits(name))]
    used = {name for message in stored for name in reader.fields_in(message)}
    steps = {field.full_name for field in reader.messages().Change.DESCRIPTOR.fields}
    newer = {"Change.set_view_state"} if folder == FIXTURES / "format-1" else set()
    assert steps - used - {"Change.require_features"} == {"Change.add_location", "Change.mark_lost", *newer}
    # Format 1 has a file for each edit, where there are now batches.
    absent = "FRGL" if folder == FIXTURES / "format-1" else "FRGE"
    assert {path.read_bytes()[:4].decode() for path in sealed} == set(reader.KINDS) - {absent}


def test_the_fixture_of_format_2_has_every_feature():
    database = reader.Database(FIXTURES / "format-2")
    entries = [*map(reader.unseal, database.folder.glob("catalog/log/*.edit"))]
    changes = [change for entry in entries for part in [entry, *entry.transactions] for change in part.changes]
    named = {(name, "reader") for change in changes for name in change.require_features.reader}
    checkpoint = reader.unseal(max(database.folder.glob("catalog/checkpoints/*.root")))
    named |= {(name, "reader") for name in checkpoint.features.reader}
    assert named.union(*(reader.Table(database, name).features for name in database.ids)) == reader.FEATURES
    assert {"Progress.position", "View.retained_millis"} <= {
        name for entry in entries for name in reader.fields_in(entry)
    }
    assert reader.Table(database, "stock").cells({}) == {0: [1, 5]}


def test_the_log_and_the_layers_give_the_rows(folder, items):
    with pytest.warns(fragmenta.FragmentaWarning, match="stale cells of the computed column 'letters'"):
        rows = fragmenta.connect(folder).table("items").scan().to_pylist()
    # Each row's id is also its `id`.
    assert items.cells({"$1 * 2": lambda n: n * 2}) == {row["id"]: list(row.values()) for row in rows}


def test_a_table_names_a_feature_from_the_first_commit_that_needs_it(db, tmp_path):
    def features():
        return table(tmp_path / "db", "t").features

    numbers = db.create_table("t", {"n": [1], "other": [2]})
    numbers.add_computed_column("same", fragmenta.Function("same", lambda rows: rows["n"], pa.int64()), "n")
    db.sql("CREATE INDEX ON t (abs(n)); REFRESH COLUMN same ON t; ALTER TABLE t RENAME COLUMN other TO another")
    assert features() == set()
    numbers.rename_column("n", "m")
    assert features() == {("function-parameters", "writer")}
    numbers.add_computed_column("next", "m + 1")
    assert features() == {("function-parameters", "writer"), ("computed-on-read", "reader")}


def test_rules_renames_and_types_are_stored_as_described(db, tmp_path):
    db.sql("""
        CREATE TABLE a (id SERIAL PRIMARY KEY, n INT DEFAULT 7 CHECK (n > 0), word VARCHAR(3));
        CREATE VIEW v AS SELECT word FROM a;
        INSERT INTO a (word) VALUES ('x'), ('y');
        ALTER TABLE a ALTER COLUMN n TYPE BIGINT;
        ALTER TABLE a RENAME TO t
    """)
    folder = tmp_path / "db"
    database = reader.Database(folder)
    stored = [*map(reader.unseal, folder.glob("catalog/log/*.edit")), *database.edits("t")]
    used = {name for message in stored for name in reader.fields_in(message)}
    rules = {"Constraint.keys", "Constraint.condition", "Default.expression", "Default.sequence", "Rules.max_lengths"}
    assert rules | {"Sequence.taken", "Dependency.written", "Seen.type"} <= used
    assert list(database.ids) == ["t"]
    assert table(folder, "t").features == {("rules", "writer"), ("widened-columns", "reader")}
    assert table(folder, "t").cells({}) == {0: [1, 7, "x"], 1: [2, 7, "y"]}


def test_keys(folder):
    types = table(folder, "types")
    flipped = {
        "flag": [bytes(8), (1).to_bytes(8, "big")],
        "small": [word(-5), word(5)],
        "large": [(1).to_bytes(8, "big"), b"\xff" * 8],
        "single": [bytes(255 - byte for byte in struct.pack(">d", -0.5)), struct.pack(">d", -0.5)],
        "double": [word(0), struct.pack(">d", float("-inf"))],
        "price": [word(-125), word(750)],
        "wide": [(2**127 + cents).to_bytes(16, "big") for cents in (-125, 750)],
        "widest": [(2**255 + cents).to_bytes(32, "big") for cents in (-125, 750)],
        "day": [word(-165), word(20455)],
        "span": [word(-1), word(60)],
        "text": [b"", "é".encode()],
        "coded": [b"a", b"b"],
    }
    for column, (low, high) in flipped.items():
        assert entries(types, f"by_{column}", False) == {(low, 0), (None, 1), (high, 2)}, column


def test_segments_of_keys_in_order(items):
    rows = set(range(45)) - {5}
    assert entries(items, "by_id", False) == {(word(n), n) for n in rows}
    pairs = {((b"\2" if n % 10 == 9 else b"\1name %d\0\0" % (n % 7)) + b"\1" + word(n), n) for n in rows}
    assert entries(items, "by_pair", False) == pairs
    assert entries(items, "by_size", True) == {(word(n % 4), n) for n in rows}
    assert entries(items, "by_tags", True) == {(word(tag), n) for n in rows for tag in (n % 3, 10 + n % 5)}
    grams = {key.lstrip(b"\0") for key, row in entries(items, "by_grams", True) if row == 11}
    assert grams == {b"FIE", b"IEL", b"ELD", b"LDS", b"ITE", b"TEM", b"EM1", b"M11"}


def test_segments_of_zones(items):
    rows, pages, trailer = next(items.segments("by_zone"))
    assert (trailer.number(), trailer.number(), reader.zones(trailer)) == (39, 8, [(word(0), word(39))])
    assert reader.zones(pages[0]) == [(word(rows[at]), word(rows[at : at + 8][-1])) for at in range(0, 39, 8)]

    rows, pages, trailer = next(items.segments("by_bloom"))
    _, zone_rows, blocks, _ = (trailer.number() for _ in range(4))
    filters = np.frombuffer(pages[0].data, "<u4").reshape(blocks, -1, 8)
    high, low = divmod(xxhash.xxh3_64_intdigest(b"fields item11"), 2**32)
    bits = np.array([1 << (low * salt % 2**32 >> 27) for salt in SALTS])
    assert np.flatnonzero((filters[high * blocks >> 32] & bits).all(axis=1)).tolist() == [rows.index(11) // zone_rows]


def test_segments_of_boxes_words_and_vectors(folder, items):
    rows, pages, trailer = next(items.segments("by_place"))
    leaves, level, found = trailer.number(), reader.boxes(trailer), {}
    for *_, block in level:
        inner = reader.boxes(pages[block])
        found |= {rows[at]: (x, y) for x, y, at in inner if block < leaves}
        level += inner if block >= leaves else []
    assert found == {n: ((n, n), (n % 10, n % 10)) for n in rows}

    rows, *file = next(items.segments("by_words"))
    first = [(term, places, length) for term, at, places, length in reader.occurrences(*file) if rows[at] == 6]
    places = {"field": 5, "fox": 1, "item6": 6, "red": 0, "run": 3, "uber": 4}
    if folder != FIXTURES / "format-1":
        # A new index keeps stop words, for phrases.
        places = {"\0are": 2} | places
    assert first == [(term, [at], 6) for term, at in places.items()]

    for index, is_scaled in ("by_vector", False), ("by_codes", True):
        rows, *file = next(items.segments(index))
        stored, true = dict(reader.vectors(*file)), np.array([[n, n % 2, 1, 0] for n in rows], float)
        true /= np.linalg.norm(true, axis=1, keepdims=True) if is_scaled else 1
        assert np.allclose([stored[at] for at in range(len(rows))], true, atol=0.005)
