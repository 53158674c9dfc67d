//! Tests of one geometry against another.

use std::fmt;
use std::sync::Arc;

use arrow::array::Array;
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::Field;
use geo::Intersects;

use super::contains::contains;
use super::{Bounds, Geometries, Geometry};
use crate::error::Result;

/// A spatial relation of a tested geometry to another geometry.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Relation {
    /// The two share at least one point, possibly only on their boundaries.
    Intersects,
    /// No point of the tested geometry is outside the other, and some point is in the other's
    /// interior.
    Within,
    /// The other geometry is within the tested one.
    Contains,
    /// The two are at most this far apart.
    Near(f64),
}

/// The set of geometries that have a given relation to a fixed geometry.
#[derive(Clone, Debug)]
pub struct Region {
    relation: Relation,
    other: Arc<Geometry>,
    window: Option<Bounds>,
    is_box: bool,
}

impl Region {
    /// Creates the set of geometries that are in `relation` to `other`.
    pub fn new(relation: Relation, other: Geometry) -> Self {
        let window = other.bounds().and_then(|[x1, y1, x2, y2]| match relation {
            Relation::Near(distance) => {
                // Rounding can make a computed distance slightly too small, so the window gets a
                // margin.
                let scale =
                    [x1, y1, x2, y2].iter().fold(distance, |max, value| max.max(value.abs()));
                let reach = distance + scale * 1e-12;
                (distance >= 0.0).then_some([x1 - reach, y1 - reach, x2 + reach, y2 + reach])
            }
            _ => Some([x1, y1, x2, y2]),
        });
        let is_box = match &other.0 {
            Some(geo::Geometry::Polygon(polygon)) => {
                let ring = &polygon.exterior().0;
                let is_straight =
                    ring.windows(2).all(|side| side[0].x == side[1].x || side[0].y == side[1].y);
                let are_opposite =
                    |a: usize, b: usize| ring[a].x != ring[b].x && ring[a].y != ring[b].y;
                polygon.interiors().is_empty()
                    && ring.len() == 5
                    && is_straight
                    && are_opposite(0, 2)
                    && are_opposite(1, 3)
            }
            _ => false,
        };
        Self { relation, other: Arc::new(other), window, is_box }
    }

    /// A box that every geometry in the region intersects, or `None` if the region is empty.
    pub fn window(&self) -> Option<Bounds> {
        self.window
    }

    /// A box such that every geometry strictly inside it is in the region, if such a box is known.
    pub fn core(&self) -> Option<Bounds> {
        self.window.filter(|_| {
            self.is_box && matches!(self.relation, Relation::Intersects | Relation::Within)
        })
    }

    /// Whether `geometry` is in the region.
    pub fn has(&self, geometry: &Geometry) -> bool {
        self.decide_by_bounds(geometry.bounds()).unwrap_or_else(|| {
            let (Some(tested), Some(other)) = (&geometry.0, &self.other.0) else { return false };
            match self.relation {
                Relation::Intersects => tested.intersects(other),
                Relation::Within => contains(other, tested),
                Relation::Contains => contains(tested, other),
                Relation::Near(max) => {
                    geometry.distance(&self.other).is_some_and(|distance| distance <= max)
                }
            }
        })
    }

    /// Decides from a geometry's bounding box alone, or returns `None` if that is not enough. An
    /// index uses the same boxes, so an index and a scan cannot disagree.
    fn decide_by_bounds(&self, bounds: Option<Bounds>) -> Option<bool> {
        let (Some([x1, y1, x2, y2]), Some([left, bottom, right, top])) = (bounds, self.window)
        else {
            return Some(false);
        };
        if x2 < left || right < x1 || y2 < bottom || top < y1 {
            return Some(false);
        }
        (self.core().is_some() && left < x1 && x2 < right && bottom < y1 && y2 < top)
            .then_some(true)
    }

    pub(crate) fn evaluate(&self, field: &Field, array: &dyn Array) -> Result<BooleanBuffer> {
        let column = Geometries::new(field, array)?;
        let has = |row: usize| match self.decide_by_bounds(column.bounds(row)?) {
            Some(verdict) => Ok(verdict),
            None => Ok(column.get(row)?.is_some_and(|geometry| self.has(&geometry))),
        };
        (0..array.len()).map(has).collect()
    }
}

impl fmt::Display for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.relation {
            Relation::Intersects => f.write_str("INTERSECTS"),
            Relation::Within => f.write_str("WITHIN"),
            Relation::Contains => f.write_str("CONTAINS"),
            Relation::Near(distance) => write!(f, "WITHIN {distance} OF"),
        }?;
        write!(f, " {:.120}", self.other.to_string())
    }
}
