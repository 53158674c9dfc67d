"""The st_ functions against GEOS, on shapes of a small grid, which often touch."""

import contextlib
import random

import pyarrow as pa
import pytest
import shapely

GRID = 5
EMPTIES = ["POINT", "LINESTRING", "POLYGON", "MULTIPOINT", "MULTILINESTRING", "MULTIPOLYGON", "GEOMETRYCOLLECTION"]
PREDICATES = {
    "st_intersects({}, {})": shapely.intersects,
    "st_contains({}, {})": shapely.contains,
    "st_within({}, {})": shapely.within,
    "st_dwithin({}, {}, 0)": shapely.intersects,
    "st_dwithin({}, {}, 1.1)": lambda a, b: shapely.distance(a, b) <= 1.1,
}


class Shapes(random.Random):
    def corners(self, count):
        return [(self.randrange(GRID), self.randrange(GRID)) for _ in range(count)]

    def valid(self, make):
        while not (shape := make()).is_valid:
            pass
        return shape

    def point(self):
        return shapely.Point(self.corners(1))

    def line(self):
        corners = self.corners(self.choice([2, 2, 3, 4]))
        line = shapely.LineString(corners + corners[:1] * (self.random() < 0.15))
        return line if line.is_valid else self.line()

    def box(self):
        return self.valid(lambda: shapely.MultiPoint(self.corners(2)).envelope)

    def polygon(self):
        def make():
            kind = self.random()
            if kind < 0.15:
                return shapely.Polygon(shapely.box(0, 0, GRID - 1, GRID - 1).exterior, [self.corners(3)])
            shape = self.box() if kind < 0.6 else shapely.Polygon(self.corners(self.choice([3, 3, 4, 5])))
            return shape if shape.geom_type == "Polygon" else make()

        return self.valid(make)

    def several(self, make, most=3):
        return [make() for _ in range(self.randint(1, most))]

    def tiles(self):
        """Triangles that share their sides, with a few left out."""
        corners = shapely.MultiPoint([(0, 0), (0, GRID - 1), (GRID - 1, 0), *self.corners(4)])
        return shapely.GeometryCollection([t for t in shapely.delaunay_triangles(corners).geoms if self.random() < 0.9])

    def shape(self, depth=2):
        kinds = [
            self.point,
            self.line,
            self.polygon,
            lambda: shapely.MultiPoint(self.several(self.point)),
            lambda: shapely.MultiLineString(self.several(self.line)),
            lambda: self.valid(lambda: shapely.MultiPolygon(self.several(self.polygon, 2))),
        ]
        # GEOS 3.14 can crash on a collection that has an empty member.
        if depth == 2 and self.random() < 0.04:
            return shapely.from_wkt(f"{self.choice(EMPTIES)} EMPTY")
        if depth > 0:
            kinds += [
                self.tiles,
                lambda: shapely.GeometryCollection(self.several(self.polygon, 4)),
                lambda: shapely.GeometryCollection(self.several(lambda: self.shape(depth - 1), 4)),
            ]
        return self.choice(kinds)()


def table_of(db, shapes):
    columns = {"id": range(len(shapes)), "g": shapely.to_wkb(shapes), "text": shapely.to_wkt(shapes)}
    return db.create_table("t", pa.table(columns))


def agrees(ours, expected, a, b):
    """GEOS 3.14 may deny that a collection contains its own member, or fail on one. Its overlay then decides."""
    with contextlib.suppress(shapely.errors.GEOSException):
        if ours == expected(a, b):
            return True
    outer, inner = (b, a) if expected is shapely.within else (a, b)
    if expected not in (shapely.contains, shapely.within) or "GeometryCollection" not in (a.geom_type, b.geom_type):
        return False
    grown = shapely.union_all([part.buffer(1e-9) for part in parts(outer)])
    if not all(grown.covers(part) for part in parts(inner)):
        return not ours
    return ours and any(grown.buffer(-1e-6).intersects(part) for part in parts(inner))


def parts(shape):
    return [part for member in shape.geoms for part in parts(member)] if hasattr(shape, "geoms") else [shape]


def differences(db, shapes):
    """Each pair of shapes for which a function does not give what GEOS does."""
    calls = [call.format("a.g", "st_geomfromtext(b.text)") for call in PREDICATES]
    selected = ", ".join(f"{call} AS c{at}" for at, call in enumerate(calls))
    pairs = db.sql(f"SELECT a.id AS a, b.id AS b, {selected}, st_distance(a.g, b.g) AS d FROM t a, t b")
    for row in pairs.to_pylist():
        a, b = shapes[row["a"]], shapes[row["b"]]
        for at, (call, expected) in enumerate(PREDICATES.items()):
            if not agrees(row[f"c{at}"], expected, a, b):
                yield call.format(a, b), row[f"c{at}"]
        if row["d"] != (None if a.is_empty or b.is_empty else pytest.approx(a.distance(b), abs=1e-12)):
            yield f"st_distance({a}, {b})", row["d"]


def test_every_function_agrees_with_geos(db):
    draw = Shapes(1)
    shapes = [draw.shape() for _ in range(70)]
    table_of(db, shapes)
    assert list(differences(db, shapes)) == []


@pytest.mark.parametrize("indexed", [False, True])
def test_a_filter_agrees_with_geos(db, indexed):
    draw = Shapes(2)
    shapes = [draw.shape() for _ in range(80)]
    table = table_of(db, shapes)
    if indexed:
        table.create_index("by_shape", "g", "rtree", page_size=4)
    for other in [draw.shape() for _ in range(12)] + [draw.box() for _ in range(4)]:
        literal = f"st_geomfromtext('SRID=4326;{other}')"
        for call, expected in PREDICATES.items():
            tests = call.format("g", literal), "NOT " + call.format("g", literal), call.format(literal, "g")
            passing, failing, swapped = (set(table.scan("id", test).to_arrow()["id"].to_pylist()) for test in tests)
            assert failing == set(range(len(shapes))) - passing
            for at, shape in enumerate(shapes):
                assert agrees(at in passing, expected, shape, other), call.format(shape, other)
                assert agrees(at in swapped, expected, other, shape), call.format(other, shape)


@pytest.mark.parametrize(
    ("degenerate", "same"),
    [
        ("LINESTRING (1 1, 1 1)", "POINT (1 1)"),
        ("POLYGON ((2 2, 2 2, 2 2, 2 2))", "POINT (2 2)"),
        ("POLYGON ((1 2, 4 2, 4 2, 1 2, 1 2))", "LINESTRING (1 2, 4 2)"),
        ("POLYGON ((1 1, 3 3, 0 0, 1 1))", "LINESTRING (0 0, 3 3)"),
        ("GEOMETRYCOLLECTION (POLYGON EMPTY, LINESTRING (0 2, 4 2), POINT EMPTY)", "LINESTRING (0 2, 4 2)"),
    ],
)
def test_a_degenerate_shape_is_the_points_that_it_has(db, degenerate, same):
    draw = Shapes(4)
    table_of(db, [draw.shape() for _ in range(100)])
    calls = ", ".join(f"{call.format('g', 'shape')} AS c{at}" for at, call in enumerate(PREDICATES))
    answers = [
        db.sql(f"SELECT {calls} FROM t, (SELECT st_geomfromtext('{text}') AS shape) ORDER BY id").to_pylist()
        for text in (degenerate, same)
    ]
    assert answers[0] == answers[1]


def test_geos_reads_the_same_parts_from_our_geometries(db):
    def outline(shape):
        return sorted(shapely.remove_repeated_points(part).wkt for part in parts(shape) if not part.is_empty)

    draw = Shapes(3)
    shapes = [draw.shape() for _ in range(200)]
    table_of(db, shapes)
    for row in db.sql("SELECT id, st_geomfromtext(text) AS g, st_astext(g) AS text FROM t").to_pylist():
        for ours in shapely.from_wkb(row["g"]), shapely.from_wkt(row["text"]):
            assert ours.is_valid
            assert outline(ours) == outline(shapes[row["id"]])
