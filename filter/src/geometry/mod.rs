//! Planar geometries: their encodings and their spatial relations.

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

/// The maximum nesting of geometry collections, which protects the recursive parsers' stack.
const MAX_DEPTH: usize = 64;

/// Matches the start of a geometry with three-dimensional coordinates but no `Z` tag, as PostGIS
/// writes it.
static UNTAGGED_Z: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"(?i)(?<kind>POINT|STRING|POLYGON)(?<start>\s*\([\s(]*([^\s(),]+\s+){2}[^\s(),]+\s*[,)])",
    )
    .expect("the pattern is valid")
});

/// An axis-aligned box, as `[min_x, min_y, max_x, max_y]`.
pub type Bounds = [f64; 4];

/// Points, lines and polygons in the plane. Z and M coordinates are dropped.
///
/// A geometry with a NaN or infinite coordinate is empty, and an empty geometry satisfies no
/// [`Relation`].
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
    /// `None` if the geometry is empty. Empty parts are removed, since some algorithms cannot
    /// handle them.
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

    /// Parses well-known text. A leading `SRID=n;`, as PostGIS writes it, is ignored.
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
        // The parser ignores any text after the first geometry, so check for such text here.
        let outermost = shape.split('(').next().unwrap_or_default().to_ascii_uppercase();
        let end = (outermost.find("EMPTY").map(|offset| offset + "EMPTY".len()))
            .or_else(|| depths().position(|next| next == (0, b')')).map(|offset| offset + 1));
        if end.is_some_and(|end| !shape[end..].trim().is_empty()) {
            return Err(invalid("there is more after its end"));
        }
        let tagged = UNTAGGED_Z.replace_all(shape, "$kind Z$start");
        Ok(Parts::of(&Wkt::<f64>::from_str(&tagged).map_err(invalid)?))
    }

    /// Parses well-known binary, in the ISO or the PostGIS form.
    pub fn from_wkb(mut bytes: &[u8]) -> Result<Self> {
        let mut parts = Parts::default();
        binary::read(&mut bytes, &mut parts, 0).map_err(|cause| {
            FilterError::Invalid(format!("a value is not a geometry in well-known binary: {cause}"))
        })?;
        Ok(parts.finish())
    }

    /// Encodes the geometry as well-known binary.
    pub fn to_wkb(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        let empty = geo::Geometry::GeometryCollection(GeometryCollection::empty());
        wkb::writer::write_geometry(
            &mut bytes,
            self.0.as_ref().unwrap_or(&empty),
            &Default::default(),
        )
        .expect("a vector takes every write");
        bytes
    }

    /// Returns the bounding box, or `None` if the geometry is empty.
    pub fn bounds(&self) -> Option<Bounds> {
        let corners = |rect: Rect| [rect.min().x, rect.min().y, rect.max().x, rect.max().y];
        self.0.as_ref()?.bounding_rect().map(corners)
    }

    /// Returns the shortest distance to `other`, or `None` if either geometry is empty.
    pub fn distance(&self, other: &Self) -> Option<f64> {
        Some(Euclidean.distance(self.0.as_ref()?, other.0.as_ref()?))
    }
}

fn is_srid(prefix: &str) -> bool {
    prefix.split_once('=').is_some_and(|(name, number)| {
        name.trim().eq_ignore_ascii_case("SRID") && number.trim().parse::<i32>().is_ok()
    })
}

/// Formats the geometry as well-known text.
impl fmt::Display for Geometry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Some(shape) => f.write_str(&shape.wkt_string()),
            None => f.write_str("GEOMETRYCOLLECTION EMPTY"),
        }
    }
}
