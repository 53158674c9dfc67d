//! Cuts a segment where other geometries meet it, and tells what lies beside each piece.
//!
//! Which side of a line a vertex is on is decided exactly. Only the order of two crossings depends on rounding.

use geo::kernels::RobustKernel;
use geo::{Coord, Kernel, Line, LineString, Orientation, Polygon};

/// Two cuts inside a segment that are closer than this share of its length are one cut, computed twice.
const SLIVER: f64 = 1e-12;

/// Stretches of a line, each from one place to a later one. The segment on that line goes from 0 to 1.
pub(super) type Ranges = Vec<(f64, f64)>;

/// A segment of some length, and the line through it.
#[derive(Clone, Copy)]
pub(super) struct Segment(pub(super) Line);

impl Segment {
    /// Where the union of `polygons` lies just to the left of the line, and where just to its right.
    pub(super) fn sides(self, polygons: &[&Polygon]) -> [Ranges; 2] {
        [Orientation::CounterClockwise, Orientation::Clockwise].map(|side| {
            let mut ranges = Ranges::new();
            for polygon in polygons {
                let crosses = |edge: &Line| {
                    (orientation(self.0, edge.start) == side)
                        != (orientation(self.0, edge.end) == side)
                };
                let mut places: Vec<f64> =
                    edges(polygon).filter(crosses).map(|edge| self.crossing(edge)).collect();
                places.sort_by(f64::total_cmp);
                ranges.extend(places.as_chunks().0.iter().map(|[from, to]| (*from, *to)));
            }
            ranges
        })
    }

    /// Where `lines` run along the line.
    pub(super) fn overlaps(self, lines: &[&LineString]) -> Ranges {
        let edges = lines.iter().flat_map(|line| line.lines());
        let along = edges.filter(|edge| self.has(edge.start) && self.has(edge.end));
        let places = along.map(|edge| (self.place(edge.start), self.place(edge.end)));
        places.map(|(a, b)| (a.min(b), a.max(b))).collect()
    }

    /// Whether `point` is on the line.
    pub(super) fn has(self, point: Coord) -> bool {
        orientation(self.0, point) == Orientation::Collinear
    }

    /// The place of a point that is on the line.
    fn place(self, point: Coord) -> f64 {
        let (offset, whole) = (point - self.0.start, self.0.delta());
        if whole.x.abs() >= whole.y.abs() { offset.x / whole.x } else { offset.y / whole.y }
    }

    /// The place where `edge` meets the line.
    fn crossing(self, edge: Line) -> f64 {
        if let Some(vertex) = [edge.start, edge.end].into_iter().find(|vertex| self.has(*vertex)) {
            return self.place(vertex);
        }
        // Two polygons that share an edge go along it in opposite directions, and must get the same place.
        let edge =
            if edge.start.x_y() < edge.end.x_y() { edge } else { Line::new(edge.end, edge.start) };
        let cross = |a: Coord, b: Coord| a.x * b.y - a.y * b.x;
        let place =
            cross(edge.start - self.0.start, edge.delta()) / cross(self.0.delta(), edge.delta());
        match (orientation(edge, self.0.start), orientation(edge, self.0.end)) {
            (Orientation::Collinear, _) => 0.0,
            (_, Orientation::Collinear) => 1.0,
            (start, end) if start != end => place.clamp(f64::MIN_POSITIVE, 1f64.next_down()),
            // The line passes from the edge's one side to its other, before the segment or after it.
            (start, _) if start == orientation(self.0, edge.start) => place.min(0.0),
            _ => place.max(1.0),
        }
    }
}

/// Cuts the segment wherever a range starts or ends. For each piece, in order, it says which `sets` have it.
pub(super) fn pieces<const N: usize>(sets: [Ranges; N]) -> Vec<[bool; N]> {
    let ends = sets.iter().flatten().flat_map(|(from, to)| [*from, *to]);
    let mut cuts: Vec<f64> =
        ends.filter(|cut| 0.0 < *cut && *cut < 1.0).chain([0.0, 1.0]).collect();
    cuts.sort_by(f64::total_cmp);
    let is_piece = |[from, to]: &&[f64; 2]| to - from > SLIVER || *from == 0.0 || *to == 1.0;
    let within = |[start, end]: &[f64; 2]| {
        sets.each_ref().map(|set| set.iter().any(|(from, to)| from <= start && end <= to))
    };
    cuts.array_windows().filter(is_piece).map(within).collect()
}

pub(super) fn edges(polygon: &Polygon) -> impl Iterator<Item = Line> {
    std::iter::once(polygon.exterior()).chain(polygon.interiors()).flat_map(LineString::lines)
}

fn orientation(line: Line, point: Coord) -> Orientation {
    RobustKernel::orient2d(line.start, line.end, point)
}
