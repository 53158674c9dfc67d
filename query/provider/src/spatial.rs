//! The `st_` functions. They accept every geometry encoding that an rtree index accepts, and return
//! geometries as well-known binary.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, Float64Array, StringArray, new_null_array,
};
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use fragmenta::{Error, Geometry};
use fragmenta_filter::{FilterError, Geometries, Region, Relation};

use crate::errors::to_datafusion;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Function {
    Point,
    MakeEnvelope,
    GeomFromText,
    AsText,
    Distance,
    Intersects,
    Within,
    Contains,
    DWithin,
}

/// The type of a function's argument or result.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Number,
    Text,
    Shape,
    Boolean,
}

impl Kind {
    fn data_type(self) -> DataType {
        match self {
            Self::Number => DataType::Float64,
            Self::Text => DataType::Utf8,
            Self::Shape => DataType::Binary,
            Self::Boolean => DataType::Boolean,
        }
    }
}

impl Function {
    pub(crate) fn all() -> impl Iterator<Item = Arc<ScalarUDF>> {
        use Function::*;
        let all = [
            Point,
            MakeEnvelope,
            GeomFromText,
            AsText,
            Distance,
            Intersects,
            Within,
            Contains,
            DWithin,
        ];
        let signature = Signature::user_defined(Volatility::Immutable);
        all.into_iter().map(move |function| {
            Arc::new(Spatial { function, signature: signature.clone() }.into())
        })
    }

    /// Returns the spatial function that `udf` implements. Returns `None` for any other function,
    /// even one with the same name.
    pub(crate) fn of(udf: &ScalarUDF) -> Option<Self> {
        udf.inner().downcast_ref::<Spatial>().map(|spatial| spatial.function)
    }

    fn declaration(self) -> (&'static str, &'static [Kind], Kind) {
        use Kind::*;
        match self {
            Self::Point => ("st_point", &[Number; 2], Shape),
            Self::MakeEnvelope => ("st_makeenvelope", &[Number; 4], Shape),
            Self::GeomFromText => ("st_geomfromtext", &[Text], Shape),
            Self::AsText => ("st_astext", &[Shape], Text),
            Self::Distance => ("st_distance", &[Shape; 2], Number),
            Self::Intersects => ("st_intersects", &[Shape; 2], Boolean),
            Self::Within => ("st_within", &[Shape; 2], Boolean),
            Self::Contains => ("st_contains", &[Shape; 2], Boolean),
            Self::DWithin => ("st_dwithin", &[Shape, Shape, Number], Boolean),
        }
    }

    /// Returns the relation that this function tests between its first and second geometry, or
    /// between the second and first if `is_swapped`.
    pub(crate) fn relation(self, is_swapped: bool, distance: Option<f64>) -> Option<Relation> {
        Some(match (self, is_swapped) {
            (Self::Intersects, _) => Relation::Intersects,
            (Self::Within, false) | (Self::Contains, true) => Relation::Within,
            (Self::Within, true) | (Self::Contains, false) => Relation::Contains,
            (Self::DWithin, _) => Relation::Near(distance?),
            _ => return None,
        })
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Spatial {
    function: Function,
    signature: Signature,
}

impl ScalarUDFImpl for Spatial {
    fn name(&self) -> &str {
        self.function.declaration().0
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        let (name, wanted, _) = self.function.declaration();
        if given.len() != wanted.len() {
            return plan_err!("{name} takes {} arguments, not {}", wanted.len(), given.len());
        }
        let coerce = |(given, wanted): (&DataType, &Kind)| match wanted {
            Kind::Shape if !given.is_null() => Ok(given.clone()),
            Kind::Number if !given.is_null() && !given.is_numeric() => {
                plan_err!("{name} takes a number, not {given}")
            }
            _ => Ok(wanted.data_type()),
        };
        given.iter().zip(wanted).map(coerce).collect()
    }

    fn return_type(&self, _arguments: &[DataType]) -> Result<DataType> {
        Ok(self.function.declaration().2.data_type())
    }

    fn invoke_with_args(&self, arguments: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let arrays = arguments.args.iter().map(|values| match values {
            ColumnarValue::Scalar(value) => value.to_array(),
            ColumnarValue::Array(array) => Ok(array.clone()),
        });
        let arrays = arrays.collect::<Result<Vec<ArrayRef>>>()?;
        let values = compute(self.function, &arguments, &arrays);
        Ok(values
            .map_err(|error| to_datafusion(Error::invalid(format!("{}: {error}", self.name()))))?
            .into())
    }
}

/// Evaluates `function` for each row. An array of length 1 is a constant.
fn compute(
    function: Function,
    call: &ScalarFunctionArgs,
    arrays: &[ArrayRef],
) -> Result<ArrayRef, FilterError> {
    let rows = 0..call.number_rows;
    let (_, kinds, result) = function.declaration();
    if arrays.iter().any(|array| array.len() == 1 && array.logical_null_count() == 1) {
        return Ok(new_null_array(&result.data_type(), rows.len()));
    }
    let index_in = |argument: usize, row: usize| if arrays[argument].len() == 1 { 0 } else { row };
    let number = |argument: usize, row: usize| {
        let numbers = arrays.get(argument)?.as_primitive::<Float64Type>();
        numbers.is_valid(index_in(argument, row)).then(|| numbers.value(index_in(argument, row)))
    };
    let shapes = kinds
        .iter()
        .zip(&call.arg_fields)
        .zip(arrays)
        .filter(|((kind, _), _)| **kind == Kind::Shape);
    let shapes = shapes
        .map(|((_, field), array)| Geometries::new(field, array))
        .collect::<Result<Vec<Geometries>, _>>()?;
    let shape = |argument: usize, row: usize| shapes[argument].get(index_in(argument, row));
    let pair = |row: usize| Ok::<_, FilterError>(shape(0, row)?.zip(shape(1, row)?));

    let make = |row: usize| match function {
        Function::GeomFromText => {
            let texts = arrays[0].as_string::<i32>();
            texts
                .is_valid(index_in(0, row))
                .then(|| Geometry::from_wkt(texts.value(index_in(0, row))))
                .transpose()
        }
        _ => Ok(
            match (0..arrays.len())
                .map(|argument| number(argument, row))
                .collect::<Option<Vec<f64>>>()
                .as_deref()
            {
                Some(&[x, y]) => Some(Geometry::point(x, y)),
                Some(&[x1, y1, x2, y2]) => Some(Geometry::envelope(x1, y1, x2, y2)),
                _ => None,
            },
        ),
    };
    let holds = |row: usize| {
        let both = pair(row)?.zip(function.relation(false, number(2, row)));
        Ok(both.map(|((geometry, other), relation)| Region::new(relation, other).has(&geometry)))
    };
    Ok(match result {
        Kind::Shape => {
            Arc::new(each::<_, BinaryArray>(rows, |row| Ok(make(row)?.map(|made| made.to_wkb())))?)
        }
        Kind::Text => Arc::new(each::<_, StringArray>(rows, |row| {
            Ok(shape(0, row)?.map(|geometry| geometry.to_string()))
        })?),
        Kind::Number => Arc::new(each::<_, Float64Array>(rows, |row| {
            Ok(pair(row)?.and_then(|(a, b)| a.distance(&b)))
        })?),
        Kind::Boolean => Arc::new(each::<_, BooleanArray>(rows, holds)?),
    })
}

fn each<T, A: FromIterator<Option<T>>>(
    rows: std::ops::Range<usize>,
    value: impl Fn(usize) -> Result<Option<T>, FilterError>,
) -> Result<A, FilterError> {
    Ok(rows.map(value).collect::<Result<Vec<Option<T>>, _>>()?.into_iter().collect())
}
