//! Reads geometries from Arrow arrays: well-known binary, and GeoArrow's own layouts.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, LargeBinaryArray, LargeStringArray};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Float64Type};
use geo::Coord;

use super::{Bounds, Geometry, Parts};
use crate::error::{FilterError, Result};
use crate::place::decoded;
use crate::{Lists, is_text, texts};

const BOX_FIELDS: [&str; 4] = ["xmin", "ymin", "xmax", "ymax"];

#[derive(Clone, Copy, Debug)]
enum Kind {
    Wkb,
    Wkt,
    Box,
    /// Coordinates nested in `levels` levels of lists. The innermost `dimension` levels make up one
    /// part: 0 for a point, 1 for a line and 2 for a polygon.
    Nested {
        levels: usize,
        dimension: usize,
    },
}

impl Kind {
    /// Detects the layout of `field`. Two GeoArrow types can have the same depth of lists, so the
    /// extension name decides, or else the names of the list items.
    fn of(field: &Field) -> Option<Self> {
        use DataType::*;
        let extension = field.extension_type_name().unwrap_or_default();
        let has_floats = |of: &DataType, names: &[&str]| {
            let Struct(fields) = of else { return false };
            names
                .iter()
                .all(|name| fields.find(name).is_some_and(|(_, one)| one.data_type().is_floating()))
        };
        match decoded(field.data_type()) {
            Binary | LargeBinary | BinaryView => return Some(Self::Wkb),
            text if is_text(text) => return (extension == "geoarrow.wkt").then_some(Self::Wkt),
            other if has_floats(other, &BOX_FIELDS) => return Some(Self::Box),
            _ => {}
        }
        let mut inner = field.data_type();
        let mut items = Vec::new();
        while let List(item) | LargeList(item) = inner {
            inner = item.data_type();
            items.push(item.name().as_str());
        }
        let is_interleaved =
            matches!(inner, FixedSizeList(item, 2..=4) if item.data_type().is_floating());
        let dimension = match (extension, &items[..]) {
            (_, []) | ("geoarrow.multipoint", [_]) | ("", ["points"]) => 0,
            ("geoarrow.linestring", [_]) | ("", ["vertices"]) => 1,
            ("geoarrow.multilinestring", [_, _]) | ("", ["linestrings", _]) => 1,
            ("geoarrow.polygon", [_, _]) | ("", ["rings", _]) | (_, [_, _, _]) => 2,
            _ => return None,
        };
        (is_interleaved || has_floats(inner, &["x", "y"]))
            .then_some(Self::Nested { levels: items.len(), dimension })
    }
}

/// A column of geometries.
#[derive(Debug)]
pub struct Geometries {
    values: Values,
    nulls: Option<NullBuffer>,
}

#[derive(Debug)]
enum Values {
    Wkb(LargeBinaryArray),
    Wkt(LargeStringArray),
    Boxes(Vec<ScalarBuffer<f64>>),
    Nested { levels: Vec<Vec<Range<usize>>>, dimension: usize, coords: Coords },
}

#[derive(Debug)]
struct Coords {
    x: ScalarBuffer<f64>,
    y: ScalarBuffer<f64>,
    stride: usize,
}

impl Coords {
    fn of(array: &ArrayRef) -> Result<Self> {
        let Some(interleaved) = array.as_fixed_size_list_opt() else {
            return Ok(Self { x: child(array, "x")?, y: child(array, "y")?, stride: 1 });
        };
        let x = floats(interleaved.values())?;
        let y = x.slice(x.len().min(1), x.len().saturating_sub(1));
        Ok(Self { x, y, stride: interleaved.value_length() as usize })
    }

    fn get(&self, index: usize) -> Coord {
        Coord { x: self.x[index * self.stride], y: self.y[index * self.stride] }
    }
}

fn child(array: &dyn Array, name: &str) -> Result<ScalarBuffer<f64>> {
    let found = array.as_struct_opt().and_then(|parent| parent.column_by_name(name));
    floats(found.ok_or_else(|| FilterError::UnknownColumn { column: name.to_owned() })?)
}

/// Casts `array` to floats, with NaN in place of NULL.
fn floats(array: &ArrayRef) -> Result<ScalarBuffer<f64>> {
    let floats = cast(array, &DataType::Float64)?;
    Ok(match floats.as_primitive::<Float64Type>() {
        without_nulls if without_nulls.null_count() == 0 => without_nulls.values().clone(),
        with_nulls => with_nulls.iter().map(|value| value.unwrap_or(f64::NAN)).collect(),
    })
}

impl Geometries {
    /// Whether a field can hold geometries.
    pub fn fit(field: &Field) -> bool {
        Kind::of(field).is_some()
    }

    /// Creates a reader of `array`, which holds the values of `field`.
    pub fn new(field: &Field, array: &dyn Array) -> Result<Self> {
        let values =
            match Kind::of(field).ok_or_else(|| FilterError::wrong_type(field, "a geometry"))? {
                Kind::Wkb => Values::Wkb(cast(array, &DataType::LargeBinary)?.as_binary().clone()),
                Kind::Wkt => Values::Wkt(texts(array)?),
                Kind::Box => Values::Boxes(
                    BOX_FIELDS.iter().map(|name| child(array, name)).collect::<Result<_>>()?,
                ),
                Kind::Nested { levels: depth, dimension } => {
                    let mut levels = Vec::new();
                    let mut inner = array.slice(0, array.len());
                    for _ in 0..depth {
                        let Lists { elements, spans } = Lists::of(&inner)?;
                        levels.push(spans);
                        inner = elements;
                    }
                    Values::Nested { levels, dimension, coords: Coords::of(&inner)? }
                }
            };
        Ok(Self { values, nulls: array.logical_nulls() })
    }

    /// Returns the geometry in `row`, or `None` if the row is NULL.
    pub fn get(&self, row: usize) -> Result<Option<Geometry>> {
        if self.is_null(row) {
            return Ok(None);
        }
        Ok(Some(match &self.values {
            Values::Wkb(values) => Geometry::from_wkb(values.value(row))?,
            Values::Wkt(values) => Geometry::from_wkt(values.value(row))?,
            Values::Boxes(sides) => {
                Geometry::envelope(sides[0][row], sides[1][row], sides[2][row], sides[3][row])
            }
            Values::Nested { levels, dimension, coords } => {
                let (outer, inner) = levels.split_at(levels.len() - dimension);
                let line =
                    |span: &Range<usize>| span.clone().map(|index| coords.get(index)).collect();
                let mut parts = Parts::default();
                for part in outer.first().map_or(row..row + 1, |spans| spans[row].clone()) {
                    match inner {
                        [] => parts.point(coords.get(part)),
                        [lines] => parts.line(line(&lines[part])),
                        [polygons, rings, ..] => {
                            parts.polygon(rings[polygons[part].clone()].iter().map(line).collect())
                        }
                    }
                }
                parts.finish()
            }
        }))
    }

    /// Returns the bounding box of the geometry in `row`, or `None` if the geometry is NULL or
    /// empty.
    #[inline]
    pub fn bounds(&self, row: usize) -> Result<Option<Bounds>> {
        match &self.values {
            Values::Nested { levels, coords, .. } if levels.is_empty() => {
                let Coord { x, y } = coords.get(row);
                Ok((x.is_finite() && y.is_finite() && !self.is_null(row)).then_some([x, y, x, y]))
            }
            _ => Ok(self.get(row)?.and_then(|geometry| geometry.bounds())),
        }
    }

    fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }
}
