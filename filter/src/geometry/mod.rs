//! Shapes in the plane: how they are stored, and how they relate.

mod binary;
mod column;
mod contains;
mod parts;
mod region;
mod segment;

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use geo::{BoundingRect, Coord, Distance, Euclidean, GeometryCollection, Rect};
use regex::Regex;
use wkt::{ToWkt, Wkt};

pub use self::column::Geometries;
use self::parts::Parts;
pub use self::region::{Region, Relation};
use crate::error::{FilterError, Result};

/// Deeper than this, a collection is refused.
const MAX_DEPTH: usize = 64;

/// The start of a geometry that has three numbers in a coordinate and no `Z`, as PostGIS writes it.
static UNTAGGED_Z: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"(?i)(?<kind>POINT|STRING|POLYGON)(?<start>\s*\([\s(]*([^\s(),]+\s+){2}[^\s(),]+\s*[,)])",
    )
    .expect("the pattern is valid")
});

/// A box whose sides follow the axes: the least x and y, and then the greatest.
pub type Bounds = [f64; 4];

/// Points, lines and polygons in the plane. Z and M are dropped.
///
/// One with a coordinate that is NaN or infinite is empty, and an empty one is in no [`Relation`].
///
/// ```
/// use fragmenta_filter::Geometry;
///
/// let line = Geometry::from_wkt("LINESTRING (0 3, 9 3)")?;
/// assert_eq!(line.distance(&Geometry::point(4.0, 1.0)), Some(2.0));
/// assert_eq!(Geometry::from_wkb(&line.to_wkb())?, line);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Geometry(
    /// It has no empty part, since not every algorithm expects one.
    Option<geo::Geometry>,
);

impl Geometry {
    /// A point.
    pub fn point(x: f64, y: f64) -> Self {
        Self((x.is_finite() && y.is_finite()).then(|| geo::Point::new(x, y).into()))
    }

    /// The rectangle between two opposite corners.
    pub fn envelope(x1: f64, y1: f64, x2: f64, y2: f64) -> Self {
        let corners = [(x1, y1), (x1, y2), (x2, y2), (x2, y1), (x1, y1)];
        let mut parts = Parts::default();
        parts.polygon(vec![corners.map(Coord::from).to_vec()]);
        parts.finish()
    }

    /// Reads well-known text. PostGIS's `SRID=n;` may come before it, and is dropped.
    pub fn from_wkt(text: &str) -> Result<Self> {
        let invalid = |cause: &str| {
            let start: String = text.chars().take(60).collect();
            FilterError::Invalid(format!("'{start}' is not a geometry in well-known text: {cause}"))
        };
        let shape = match text.split_once(';') {
            Some((prefix, shape)) if is_srid(prefix) => shape,
            _ => text,
        };
        let depths = || {
            shape.bytes().scan(0, |depth: &mut usize, byte| {
                *depth =
                    (*depth + usize::from(byte == b'(')).saturating_sub(usize::from(byte == b')'));
                Some((*depth, byte))
            })
        };
        if depths().any(|(depth, _)| depth > MAX_DEPTH) {
            return Err(invalid("it is nested too deeply"));
        }
        // The parser stops at the end of the first geometry, whatever follows.
        let outermost = shape.split('(').next().unwrap_or_default().to_ascii_uppercase();
        let end = (outermost.find("EMPTY").map(|at| at + "EMPTY".len()))
            .or_else(|| depths().position(|next| next == (0, b')')).map(|at| at + 1));
        if end.is_some_and(|end| !shape[end..].trim().is_empty()) {
            return Err(invalid("there is more after its end"));
        }
        let tagged = UNTAGGED_Z.replace_all(shape, "$kind Z$start");
        Ok(Parts::of(&Wkt::<f64>::from_str(&tagged).map_err(invalid)?))
    }

    /// Reads well-known binary, in ISO's form or PostGIS's.
    pub fn from_wkb(mut bytes: &[u8]) -> Result<Self> {
        let mut parts = Parts::default();
        binary::read(&mut bytes, &mut parts, 0).map_err(|cause| {
            FilterError::Invalid(format!("a value is not a geometry in well-known binary: {cause}"))
        })?;
        Ok(parts.finish())
    }

    /// It in well-known binary.
    pub fn to_wkb(&self) -> Vec<u8> {
        let (mut bytes, empty) =
            (Vec::new(), geo::Geometry::GeometryCollection(GeometryCollection::empty()));
        wkb::writer::write_geometry(
            &mut bytes,
            self.0.as_ref().unwrap_or(&empty),
            &Default::default(),
        )
        .expect("a vector takes every write");
        bytes
    }

    /// The least box around it, unless it is empty.
    pub fn bounds(&self) -> Option<Bounds> {
        let corners = |rect: Rect| [rect.min().x, rect.min().y, rect.max().x, rect.max().y];
        self.0.as_ref()?.bounding_rect().map(corners)
    }

    /// The shortest distance between the two, unless either is empty.
    pub fn distance(&self, other: &Self) -> Option<f64> {
        Some(Euclidean.distance(self.0.as_ref()?, other.0.as_ref()?))
    }
}

fn is_srid(prefix: &str) -> bool {
    prefix.split_once('=').is_some_and(|(name, number)| {
        name.trim().eq_ignore_ascii_case("SRID") && number.trim().parse::<i32>().is_ok()
    })
}

/// Well-known text.
impl fmt::Display for Geometry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Some(shape) => f.write_str(&shape.wkt_string()),
            None => f.write_str("GEOMETRYCOLLECTION EMPTY"),
        }
    }
}
