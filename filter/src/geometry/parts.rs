//! Builds a normalized geometry: empty parts are dropped, and degenerate lines and polygons become
//! points and lines.

use geo::{
    Coord, GeometryCollection, Line, LineString, MultiLineString, MultiPoint, MultiPolygon, Point,
    Polygon,
};
use geo_traits::to_geo::ToGeoCoord;
use geo_traits::*;

use super::Geometry;
use super::segment::Segment;

#[derive(Default)]
pub(super) struct Parts {
    points: Vec<Point>,
    lines: Vec<LineString>,
    polygons: Vec<Polygon>,
    has_non_finite: bool,
    /// Whether the polygons may overlap or share a side, which a multipolygon does not allow.
    pub(super) is_collection: bool,
}

impl Parts {
    pub(super) fn of(geometry: &impl GeometryTrait<T = f64>) -> Geometry {
        let mut parts = Self::default();
        parts.add(geometry);
        parts.finish()
    }

    fn add(&mut self, geometry: &impl GeometryTrait<T = f64>) {
        fn coords(line: impl LineStringTrait<T = f64>) -> Vec<Coord> {
            line.coords().map(|coord| coord.to_coord()).collect()
        }
        fn rings(polygon: &impl PolygonTrait<T = f64>) -> Vec<Vec<Coord>> {
            polygon.exterior().into_iter().chain(polygon.interiors()).map(coords).collect()
        }
        match geometry.as_type() {
            GeometryType::Point(point) => {
                point.coord().iter().for_each(|coord| self.point(coord.to_coord()))
            }
            GeometryType::LineString(line) => {
                self.line(line.coords().map(|coord| coord.to_coord()).collect())
            }
            GeometryType::Polygon(polygon) => self.polygon(rings(polygon)),
            GeometryType::MultiPoint(all) => all.points().for_each(|point| {
                point.coord().iter().for_each(|coord| self.point(coord.to_coord()))
            }),
            GeometryType::MultiLineString(all) => {
                all.line_strings().for_each(|line| self.line(coords(line)))
            }
            GeometryType::MultiPolygon(all) => {
                all.polygons().for_each(|one| self.polygon(rings(&one)))
            }
            GeometryType::GeometryCollection(all) => {
                self.is_collection = true;
                all.geometries().for_each(|one| self.add(&one))
            }
            // Well-known text has no such types.
            GeometryType::Rect(_) | GeometryType::Triangle(_) | GeometryType::Line(_) => {}
        }
    }

    /// Adds a point. An empty point is encoded with NaN for both coordinates, and is skipped.
    pub(super) fn point(&mut self, coord: Coord) {
        if !(coord.x.is_nan() && coord.y.is_nan()) {
            self.line(vec![coord]);
        }
    }

    pub(super) fn line(&mut self, mut coords: Vec<Coord>) {
        self.normalize(&mut coords);
        match coords[..] {
            [] => {}
            [only] => self.points.push(only.into()),
            _ => self.lines.push(coords.into()),
        }
    }

    /// Adds a polygon whose first ring is the exterior. If that ring's corners are collinear, adds
    /// a line instead.
    pub(super) fn polygon(&mut self, mut rings: Vec<Vec<Coord>>) {
        for ring in &mut rings {
            ring.extend(ring.first().copied());
            self.normalize(ring);
        }
        let mut rings = rings.into_iter();
        match rings.next() {
            Some(outer) if has_area(&outer) => {
                let holes = rings.filter(|ring| has_area(ring)).map(LineString::from);
                self.polygons.push(Polygon::new(outer.into(), holes.collect()));
            }
            Some(mut corners) => {
                corners.sort_by(|a, b| a.x.total_cmp(&b.x).then(a.y.total_cmp(&b.y)));
                self.line(corners.first().into_iter().chain(corners.last()).copied().collect())
            }
            None => {}
        }
    }

    fn normalize(&mut self, coords: &mut Vec<Coord>) {
        self.has_non_finite |=
            coords.iter().any(|coord| !(coord.x.is_finite() && coord.y.is_finite()));
        coords.dedup();
    }

    pub(super) fn finish(self) -> Geometry {
        fn kind<T: Into<geo::Geometry>>(
            mut all: Vec<T>,
            several: fn(Vec<T>) -> geo::Geometry,
        ) -> Option<geo::Geometry> {
            if all.len() > 1 { Some(several(all)) } else { all.pop().map(Into::into) }
        }
        let mut members: Vec<geo::Geometry> = Vec::new();
        members.extend(kind(self.points, |all| MultiPoint(all).into()));
        members.extend(kind(self.lines, |all| MultiLineString(all).into()));
        match self.is_collection {
            true => members.extend(self.polygons.into_iter().map(Into::into)),
            false => members.extend(kind(self.polygons, |all| MultiPolygon(all).into())),
        }
        let whole = kind(members, |all| geo::Geometry::GeometryCollection(GeometryCollection(all)));
        Geometry(whole.filter(|_| !self.has_non_finite))
    }
}

/// Whether a ring encloses any area, which means that its corners are not collinear. Consecutive
/// corners must be distinct.
fn has_area(ring: &[Coord]) -> bool {
    let [first, second, rest @ ..] = ring else { return false };
    rest.iter().any(|corner| !Segment(Line::new(*first, *second)).has(*corner))
}
