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

/// How one geometry lies to another.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Relation {
    /// They share a point, if only on their boundaries.
    Intersects,
    /// No point of it is outside the other, and some are off the other's boundary.
    Within,
    /// The other is within it.
    Contains,
    /// They are at most this far apart.
    Near(f64),
}

/// The geometries that are in some relation to a fixed one.
#[derive(Clone, Debug)]
pub struct Region {
    relation: Relation,
    other: Arc<Geometry>,
    window: Option<Bounds>,
    is_box: bool,
}

impl Region {
    /// The geometries that are in `relation` to `other`.
    pub fn new(relation: Relation, other: Geometry) -> Self {
        let window = other.bounds().and_then(|[x1, y1, x2, y2]| match relation {
            Relation::Near(distance) => {
                // A distance is computed with rounding, so it can pass for a little less than it is.
                let scale = [x1, y1, x2, y2].iter().fold(distance, |most, at| most.max(at.abs()));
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

    /// A box that each of its geometries touches. With none, it has no geometry.
    pub fn window(&self) -> Option<Bounds> {
        self.window
    }

    /// A box such that it has every geometry which lies strictly inside.
    pub fn core(&self) -> Option<Bounds> {
        self.window.filter(|_| {
            self.is_box && matches!(self.relation, Relation::Intersects | Relation::Within)
        })
    }

    /// Whether it has `geometry`.
    pub fn has(&self, geometry: &Geometry) -> bool {
        self.judge(geometry.bounds()).unwrap_or_else(|| {
            geometry.0.as_ref().zip(self.other.0.as_ref()).is_some_and(|(own, other)| {
                match self.relation {
                    Relation::Intersects => own.intersects(other),
                    Relation::Within => contains(other, own),
                    Relation::Contains => contains(own, other),
                    Relation::Near(most) => {
                        geometry.distance(&self.other).is_some_and(|distance| distance <= most)
                    }
                }
            })
        })
    }

    /// What boxes alone can tell. An index knows no more, so the two cannot disagree.
    fn judge(&self, bounds: Option<Bounds>) -> Option<bool> {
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
        let has = |row: usize| match self.judge(column.bounds(row)?) {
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
