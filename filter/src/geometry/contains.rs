//! Decides whether one geometry contains another, by the rules of GEOS and PostGIS.
//!
//! A geometry is the union of its parts. Where parts meet, polygons take precedence in deciding
//! whether a point is on the boundary. Away from polygons, a point is on the boundary if an odd
//! number of lines end there.

use geo::coordinate_position::{CoordPos, CoordinatePosition};
use geo::{BoundingRect, Contains, Coord, Geometry, Intersects, Line, LineString, Polygon, Rect};

use super::segment::{Segment, edges, intervals};

/// Where a part of one geometry lies relative to another geometry, ordered from outside to inside.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    /// Some of the part is outside.
    Outside,
    /// All of the part is on the boundary.
    Boundary,
    /// None of the part is outside, and some is in the interior.
    Inside,
}

/// Whether no point of `inner` is outside `outer`, and some point is in the interior of `outer`.
pub(super) fn contains(outer: &Geometry, inner: &Geometry) -> bool {
    let Some(window) = inner.bounding_rect() else { return false };
    let outer = Union::of(outer, window);
    let inner = Union::of(inner, window);
    let points = inner.points.iter().map(|point| outer.fit_point(*point));
    let lines = inner.lines.iter().map(|line| outer.fit_line(line));
    let polygons = inner.polygons.iter().map(|polygon| outer.fit_polygon(polygon));
    combine_fits(points.chain(lines).chain(polygons)) == Fit::Inside
}

/// Combines the fits of a geometry's parts into the fit of the whole.
fn combine_fits(mut parts: impl Iterator<Item = Fit>) -> Fit {
    let best =
        parts.try_fold(Fit::Boundary, |best, fit| (fit != Fit::Outside).then(|| best.max(fit)));
    best.unwrap_or(Fit::Outside)
}

#[derive(Default)]
struct Union<'a> {
    points: Vec<Coord>,
    lines: Vec<&'a LineString>,
    polygons: Vec<&'a Polygon>,
}

impl<'a> Union<'a> {
    /// Collects the parts of `geometry`, omitting polygons whose bounding boxes miss `window`.
    fn of(geometry: &'a Geometry, window: Rect) -> Self {
        let mut union = Self::default();
        union.add(geometry);
        union
            .polygons
            .retain(|polygon| polygon.bounding_rect().is_some_and(|rect| rect.intersects(&window)));
        union
    }

    fn add(&mut self, geometry: &'a Geometry) {
        match geometry {
            Geometry::Point(point) => self.points.push(point.0),
            Geometry::MultiPoint(all) => self.points.extend(all.iter().map(|point| point.0)),
            Geometry::LineString(line) => self.lines.push(line),
            Geometry::MultiLineString(all) => self.lines.extend(all),
            Geometry::Polygon(polygon) => self.polygons.push(polygon),
            Geometry::MultiPolygon(all) => self.polygons.extend(all),
            Geometry::GeometryCollection(all) => all.iter().for_each(|member| self.add(member)),
            // `Parts` never produces these variants.
            Geometry::Line(_) | Geometry::Rect(_) | Geometry::Triangle(_) => {}
        }
    }

    fn fit_point(&self, point: Coord) -> Fit {
        let mut touching = Vec::new();
        for polygon in &self.polygons {
            match polygon.coordinate_position(&point) {
                CoordPos::Inside => return Fit::Inside,
                CoordPos::OnBoundary => touching.push(*polygon),
                CoordPos::Outside => {}
            }
        }
        let ends = self.lines.iter().flat_map(|line| [line.0.first(), line.0.last()]);
        match touching.len() {
            2.. if surround(&touching, point) => Fit::Inside,
            1.. => Fit::Boundary,
            0 if ends.filter(|end| *end == Some(&point)).count() % 2 == 1 => Fit::Boundary,
            0 if self.lines.iter().any(|line| line.intersects(&point)) => Fit::Inside,
            0 if self.points.contains(&point) => Fit::Inside,
            0 => Fit::Outside,
        }
    }

    fn fit_line(&self, line: &LineString) -> Fit {
        // `geo` indexes the edges, so it is faster for long lines, but it tests only one polygon at
        // a time.
        if self.polygons.iter().any(|polygon| polygon.contains(line)) {
            return Fit::Inside;
        }
        let fit = |interval: [bool; 3]| match interval {
            [true, true, _] | [false, false, true] => Fit::Inside,
            [false, false, false] => Fit::Outside,
            _ => Fit::Boundary,
        };
        combine_fits(line.lines().map(Segment).flat_map(|segment| {
            let [left, right] = segment.sides(&self.polygons);
            intervals([left, right, segment.overlaps(&self.lines)]).into_iter().map(fit)
        }))
    }

    /// If the polygons leave part of `inner` uncovered, that area is bounded by edges of the
    /// polygons or of `inner`. So it is enough to check both sides of each such edge.
    fn fit_polygon(&self, inner: &Polygon) -> Fit {
        if self.polygons.iter().any(|polygon| polygon.contains(inner)) {
            return Fit::Inside;
        }
        let Some(window) = inner.bounding_rect().filter(|_| self.polygons.len() > 1) else {
            return Fit::Outside;
        };
        let near = self.polygons.iter().flat_map(|polygon| edges(polygon));
        let near = near.filter(|edge| edge.bounding_rect().intersects(&window));
        let fit = |[left, right, inner_left, inner_right]: [bool; 4]| match () {
            () if (inner_left && !left) || (inner_right && !right) => Fit::Outside,
            () if inner_left || inner_right => Fit::Inside,
            () => Fit::Boundary,
        };
        combine_fits(edges(inner).chain(near).map(Segment).flat_map(|segment| {
            let ([left, right], [inner_left, inner_right]) =
                (segment.sides(&self.polygons), segment.sides(&[inner]));
            intervals([left, right, inner_left, inner_right]).into_iter().map(fit)
        }))
    }
}

/// Whether `polygons`, which all have `point` on their boundaries, together leave no gap around it.
fn surround(polygons: &[&Polygon], point: Coord) -> bool {
    let through =
        polygons.iter().flat_map(|polygon| edges(polygon)).filter(|edge| edge.intersects(&point));
    let ends = through.flat_map(|edge| [edge.start, edge.end]).filter(|end| *end != point);
    ends.map(|end| Segment(Line::new(point, end)))
        .all(|spoke| intervals(spoke.sides(polygons)).first() == Some(&[true, true]))
}
