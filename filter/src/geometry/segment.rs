//! Splits a line segment into intervals where other geometries meet it, and finds what lies on each
//! side of each interval.
//!
//! The side of a line that a vertex is on is computed exactly. Only the order of two crossings
//! depends on rounding.

use geo::kernels::RobustKernel;
use geo::{Coord, Kernel, Line, LineString, Orientation, Polygon};

/// Two cuts that are closer than this fraction of the segment's length count as one cut, since only
/// rounding separates them.
const SLIVER: f64 = 1e-12;

/// Intervals along a segment's line, as `(from, to)`. The segment itself runs from 0 to 1.
pub(super) type Ranges = Vec<(f64, f64)>;

/// A segment of non-zero length, and the infinite line through it.
#[derive(Clone, Copy)]
pub(super) struct Segment(pub(super) Line);

impl Segment {
    /// Returns the intervals where the union of `polygons` lies directly to the left of the line,
    /// and those where it lies directly to the right.
    pub(super) fn sides(self, polygons: &[&Polygon]) -> [Ranges; 2] {
        [Orientation::CounterClockwise, Orientation::Clockwise].map(|side| {
            let mut ranges = Ranges::new();
            for polygon in polygons {
                let crosses = |edge: &Line| {
                    (orientation(self.0, edge.start) == side)
                        != (orientation(self.0, edge.end) == side)
                };
                let mut positions: Vec<f64> =
                    edges(polygon).filter(crosses).map(|edge| self.crossing(edge)).collect();
                positions.sort_by(f64::total_cmp);
                ranges.extend(positions.as_chunks().0.iter().map(|[from, to]| (*from, *to)));
            }
            ranges
        })
    }

    /// Returns the intervals where `lines` run along the line.
    pub(super) fn overlaps(self, lines: &[&LineString]) -> Ranges {
        let edges = lines.iter().flat_map(|line| line.lines());
        let along = edges.filter(|edge| self.has(edge.start) && self.has(edge.end));
        let positions = along.map(|edge| (self.position(edge.start), self.position(edge.end)));
        positions.map(|(a, b)| (a.min(b), a.max(b))).collect()
    }

    /// Whether `point` is on the line.
    pub(super) fn has(self, point: Coord) -> bool {
        orientation(self.0, point) == Orientation::Collinear
    }

    /// Returns the position along the line of `point`, which must be on the line.
    fn position(self, point: Coord) -> f64 {
        let offset = point - self.0.start;
        let whole = self.0.delta();
        if whole.x.abs() >= whole.y.abs() { offset.x / whole.x } else { offset.y / whole.y }
    }

    /// Returns the position along the line at which `edge` crosses it.
    fn crossing(self, edge: Line) -> f64 {
        if let Some(vertex) = [edge.start, edge.end].into_iter().find(|vertex| self.has(*vertex)) {
            return self.position(vertex);
        }
        // Two polygons traverse a shared edge in opposite directions. Fix its direction, so that
        // both get the same position.
        let edge =
            if edge.start.x_y() < edge.end.x_y() { edge } else { Line::new(edge.end, edge.start) };
        let cross = |a: Coord, b: Coord| a.x * b.y - a.y * b.x;
        let position =
            cross(edge.start - self.0.start, edge.delta()) / cross(self.0.delta(), edge.delta());
        match (orientation(edge, self.0.start), orientation(edge, self.0.end)) {
            (Orientation::Collinear, _) => 0.0,
            (_, Orientation::Collinear) => 1.0,
            (start, end) if start != end => position.clamp(f64::MIN_POSITIVE, 1f64.next_down()),
            // The line crosses the edge before or after the segment.
            (start, _) if start == orientation(self.0, edge.start) => position.min(0.0),
            _ => position.max(1.0),
        }
    }
}

/// Cuts the segment wherever a range starts or ends. For each resulting interval, in order, returns
/// which of `sets` contain it.
pub(super) fn intervals<const N: usize>(sets: [Ranges; N]) -> Vec<[bool; N]> {
    let ends = sets.iter().flatten().flat_map(|(from, to)| [*from, *to]);
    let mut cuts: Vec<f64> =
        ends.filter(|cut| 0.0 < *cut && *cut < 1.0).chain([0.0, 1.0]).collect();
    cuts.sort_by(f64::total_cmp);
    let is_interval = |[from, to]: &&[f64; 2]| to - from > SLIVER || *from == 0.0 || *to == 1.0;
    let within = |[start, end]: &[f64; 2]| {
        sets.each_ref().map(|set| set.iter().any(|(from, to)| from <= start && end <= to))
    };
    cuts.array_windows().filter(is_interval).map(within).collect()
}

pub(super) fn edges(polygon: &Polygon) -> impl Iterator<Item = Line> {
    std::iter::once(polygon.exterior()).chain(polygon.interiors()).flat_map(LineString::lines)
}

fn orientation(line: Line, point: Coord) -> Orientation {
    RobustKernel::orient2d(line.start, line.end, point)
}
