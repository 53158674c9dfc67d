"""A reader of the format that is written from `docs/format.md` alone, and shares no code with the engine."""

import functools
import importlib
import io
import itertools
import re
import struct
import sys
import tempfile
import zlib
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from google.protobuf.unknown_fields import UnknownFieldSet
from grpc_tools import protoc
from pyroaring import BitMap, BitMap64

SPECIFICATION = (Path(__file__).parents[2] / "docs" / "format.md").read_text()
KINDS = dict(re.findall(r"\| `(FRG.)` \|.*\| `(\w+)` \|", SPECIFICATION))
FEATURES = set(re.findall(r"\| `([\w-]+)` \| (reader|writer) \|", SPECIFICATION))
SEMANTICS = 2


@functools.cache
def messages():
    with tempfile.TemporaryDirectory() as folder:
        (text,) = re.findall(r"```proto\n(.*?)```", SPECIFICATION, re.DOTALL)
        Path(folder, "specified.proto").write_text(f'syntax = "proto3";\n{text}')
        assert protoc.main(["protoc", f"-I{folder}", f"--python_out={folder}", "specified.proto"]) == 0
        sys.path.append(folder)
        return importlib.import_module("specified_pb2")


def unseal(file):
    data = file if isinstance(file, bytes) else file.read_bytes()
    assert struct.unpack("<II", data[4:8] + data[-4:]) == (1, zlib.crc32(data[:-4]))
    return getattr(messages(), KINDS[data[:4].decode()]).FromString(data[8:-4])


def fields_in(message):
    """The full name of each field that is set, at any depth. None may be unknown."""
    assert len(UnknownFieldSet(message)) == 0, message
    for field, value in message.ListFields():
        yield field.full_name
        if field.message_type and not field.message_type.GetOptions().map_entry:
            for inner in [value] if hasattr(value, "ListFields") else value:
                yield from fields_in(inner)
        elif field.message_type and field.message_type.fields_by_name["value"].message_type:
            for inner in value.values():
                yield from fields_in(inner)


def row_set(data):
    return list(BitMap64.deserialize(data)) if data else []


def content(folder, file):
    return file.content if file.HasField("content") else (folder / file.name).read_bytes()


def blocks(folder, file):
    """The checked blocks of a file, and then its trailer."""
    data = content(folder, file)
    tail = data[-file.tail_size :]
    magic, version, count = struct.unpack_from("<4sII", tail)
    assert (len(data), zlib.crc32(tail), magic, version) == (file.size, file.tail_checksum, b"FRGB", 1)
    rest = Bytes(data)
    for length, checksum in struct.iter_unpack("<II", tail[12 : 12 + 8 * count]):
        assert zlib.crc32(block := rest.take(length)) == checksum
        yield Bytes(block)
    assert rest.data == tail
    yield Bytes(tail[12 + 8 * count :])


class Database:
    """The database's head: each table's id by its name, and the edits that only the database's log has."""

    def __init__(self, folder):
        self.folder, checkpoints = folder, sorted(folder.glob("catalog/checkpoints/*.root"))
        start = unseal(checkpoints[-1]) if checkpoints else messages().Catalog()
        self.ids, self.recent = {table.name: table.id for table in start.tables}, {}
        for entry in map(unseal, sorted(folder.glob("catalog/log/*.edit"))):
            if entry.stamp.version > start.stamp.version:
                for change in itertools.chain(entry.changes, *(own.changes for own in entry.transactions)):
                    self.apply(change)

    def apply(self, change):
        if change.HasField("add"):
            self.ids[change.add.name] = change.add.id
        elif change.HasField("drop"):
            del self.ids[change.drop.name]
        elif change.HasField("edit_table"):
            edit = change.edit_table
            body = self.folder / "catalog/log" / edit.file if edit.file else edit.edit
            self.recent.setdefault(edit.table, []).append(unseal(body))

    def edits(self, name):
        """A table's whole history, from both logs."""
        log = self.folder / "tables" / self.ids[name].hex() / "log"
        edits = [unseal(path) for path in log.glob("*.edit")]
        edits += [unseal(edit) for path in log.glob("*.edits") for edit in unseal(path).edits]
        by_version = {edit.stamp.version: edit for edit in edits + self.recent.get(self.ids[name], [])}
        return [by_version[version] for version in range(1, len(by_version) + 1)]


class Table:
    """A table's head, by replaying its whole history."""

    def __init__(self, database, name):
        self.folder, self.layers, self.rows, self.indexes = (
            database.folder / "tables" / database.ids[name].hex(),
            {},
            {},
            {},
        )
        self.features, self.generators, self.covered = set(), {}, {}
        for edit in database.edits(name):
            for change in edit.changes:
                step = change.WhichOneof("step")
                getattr(self, step, lambda _: None)(getattr(change, step))

    def require_features(self, features):
        named = {(name, kind) for kind in ("reader", "writer") for name in getattr(features, kind)}
        assert named <= FEATURES
        self.features |= named

    def set_generator(self, change):
        self.generators[change.field_id], self.covered[change.field_id] = change.generator, set()

    def cover_column(self, change):
        self.covered[change.field_id].update(row_set(change.rows))

    def uncover_column(self, change):
        self.covered[change.field_id].difference_update(row_set(change.rows))

    def set_schema(self, schema):
        self.field_ids = list(schema.field_ids)

    def add_fragment(self, fragment):
        self.rows[fragment.id] = set(row_set(fragment.rows)) - set(row_set(fragment.deleted))
        self.layers[fragment.id] = [(layer, layer.rows or fragment.rows) for layer in fragment.layers]

    def remove_fragments(self, change):
        for fragment in change.fragment_ids:
            del self.rows[fragment], self.layers[fragment]

    def delete_rows(self, rows):
        for own in self.rows.values():
            own.difference_update(row_set(rows))

    def add_layer(self, change):
        for fragment in change.fragment_ids:
            self.layers[fragment].append((change.added, change.added.rows))

    def rewrite_layers(self, change):
        stack = self.layers[change.fragment_ids[0]]
        gone = [at for at, (layer, _) in enumerate(stack) if layer.data.file.name in change.removed]
        stack[gone[-1]] = (change.added, change.added.rows)
        stack[:] = [own for at, own in enumerate(stack) if at not in gone[:-1]]

    def define_index(self, index):
        self.indexes[index.id] = (index.definition.name, {})

    def drop_index(self, index):
        del self.indexes[index]

    def add_segment(self, change):
        self.indexes[change.index_id][1][change.added.file.name] = change.added

    def remove_segment(self, change):
        del self.indexes[change.index_id][1][change.file_name]

    def cells(self, expressions):
        """Each live row's values, by its id. `expressions` has a Python function for each expression's text."""
        found = {row: dict.fromkeys(self.field_ids) for rows in self.rows.values() for row in sorted(rows)}
        for fragment, stack in self.layers.items():
            for layer, rows in stack:
                assert list(blocks(self.folder, layer.data.file))
                values = pq.ParquetFile(io.BytesIO(content(self.folder, layer.data.file))).read().to_pylist()
                for row, own in zip(row_set(rows), values, strict=True):
                    if row in self.rows[fragment] and row not in row_set(layer.masked):
                        found[row] |= dict(zip(layer.data.field_ids, own.values(), strict=True))
        for field, generator in self.generators.items():
            if generator.HasField("expression"):
                expression = generator.expression
                for row in set(found) - (self.covered[field] if expression.semantics == SEMANTICS else set()):
                    found[row][field] = expressions[expression.text](*(found[row][at] for at in expression.field_ids))
        return {row: [own[field] for field in self.field_ids] for row, own in found.items()}

    def segments(self, name):
        """The rows that each segment of an index was built from, its blocks and its trailer."""
        (segments,) = (own for index, own in self.indexes.values() if index == name)
        for segment in segments.values():
            *pages, trailer = blocks(self.folder, segment.file)
            yield row_set(segment.built), pages, trailer


class Bytes:
    def __init__(self, data):
        self.data = data

    def take(self, count):
        assert count <= len(self.data)
        taken, self.data = self.data[:count], self.data[count:]
        return taken

    def number(self, size=4):
        return int.from_bytes(self.take(size), "little")

    def floats(self, count):
        return np.frombuffer(self.take(4 * count), "<f4")

    def list(self):
        count, numbers = self.number(), []
        while len(numbers) < count:
            width = self.number(1)
            words = np.frombuffer(self.take(16 * width), "<u4")
            lanes = [int.from_bytes(words[lane::4].tobytes(), "little") for lane in range(4)]
            numbers += [lanes[at % 4] >> at // 4 * width & (1 << width) - 1 for at in range(128)]
        return numbers[:count]

    def keys(self):
        if self.number(1) == 0:
            first, steps = (
                self.number(8),
                (low | high << 32 for low, high in zip(self.list(), self.list(), strict=True)),
            )
            return [((first + offset) % 2**64).to_bytes(8, "big") for offset in itertools.accumulate(steps)]
        keys = [b""]
        for shared, rest in zip(self.list(), self.list(), strict=True):
            keys.append(keys[-1][:shared] + self.take(rest))
        return keys[1:]


def ungapped(gaps):
    return [end - 1 for end in itertools.accumulate(gap + 1 for gap in gaps)]


def postings(pages, trailer, has_gaps):
    """Each key with an ordinal that has it, in a segment like a btree's. NULL is None."""
    _, counts, bounds = trailer.number(), trailer.list(), trailer.keys()
    for page, count, *ends in zip(pages[:-1], counts, bounds[::2], bounds[1::2], strict=True):
        keys, sizes, ordinals = page.keys(), page.list(), page.list()
        assert (len(ordinals), [keys[0], keys[-1]], page.data) == (count, ends, b"")
        for key, size in zip(keys, sizes, strict=True):
            own, ordinals = ordinals[: size + 1], ordinals[size + 1 :]
            yield from ((key, ordinal) for ordinal in (ungapped(own) if has_gaps else own))
    yield from ((None, ordinal) for ordinal in BitMap.deserialize(pages[-1].data))


def zones(page):
    """The low and high bound of each zone."""
    flags, bounds = page.list(), iter(page.keys())
    return [(next(bounds), next(bounds)) if own & 2 else None for own in flags]


def boxes(node):
    """The low and high sides, in x and then in y, and the target of each entry."""

    def side(bits):
        return struct.unpack("<f", struct.pack("<I", bits ^ (1 << 31 if bits >> 31 else 2**32 - 1)))[0]

    def axis():
        least = node.number()
        return [
            (side(least + low), side(least + low + size)) for low, size in zip(node.list(), node.list(), strict=True)
        ]

    return list(zip(axis(), axis(), node.list(), strict=True))


def occurrences(pages, trailer):
    """Each term with an ordinal that has it, its positions there and that row's length, in a segment of one shard."""
    assert (trailer.number(), trailer.number()) == (1, 1)
    rows, _, total, dictionary = trailer.number(), trailer.number(), trailer.number(8), trailer.number()
    first_terms, first_rows = trailer.keys(), trailer.list()
    terms, lengths = pages[dictionary].keys(), pages[dictionary + len(first_terms)].list()
    sizes, gaps, counts, positions = pages[0].list(), pages[0].list(), iter(pages[0].list()), iter(pages[1].list())
    assert (len(lengths), sum(lengths), first_terms, first_rows) == (rows, total, terms[:1], gaps[:1])
    assert (pages[dictionary].number(), pages[dictionary].list()) == (0, sizes)
    for term, size in zip(terms, sizes, strict=True):
        own, gaps = gaps[:size], gaps[size:]
        for ordinal in ungapped(own):
            yield term.decode(), ordinal, ungapped(itertools.islice(positions, next(counts) + 1)), lengths[ordinal]


def vectors(pages, trailer):
    """Each ordinal with its vector."""
    dimension = trailer.number()
    for shard in (pages[block] for block in trailer.list()):
        _, sizes, starts = shard.floats(1), shard.list(), shard.list()
        assert len(shard.data) == 4 * dimension * len(sizes)
        for page in pages[starts[0] : starts[-1]]:
            _, is_quantized, ordinals = page.number(), page.number(), ungapped(page.list())
            if is_quantized:
                lows, steps = page.floats(dimension), page.floats(dimension)
                numbers = lows + steps * np.frombuffer(page.data, np.uint8).reshape(-1, dimension)
            else:
                numbers = page.floats(len(ordinals) * dimension).reshape(-1, dimension)
            yield from zip(ordinals, numbers, strict=True)
