//! Reads vectors from Arrow arrays.

use std::ops::Range;

use arrow::array::{Array, AsArray};
use arrow::buffer::ScalarBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float32Type};
use fragmenta_filter::Lists;
use fragmenta_format::{Error, Result};

/// The vectors of a column, as 32-bit floats.
///
/// A row has no vector if its list is NULL or empty, or if any component is NULL, NaN or infinite.
#[derive(Debug)]
pub struct Vectors {
    numbers: ScalarBuffer<f32>,
    rows: Vec<(u32, Range<usize>)>,
}

impl Vectors {
    /// Returns whether `data_type` can hold vectors. Any list of floats can.
    pub fn fit(data_type: &DataType) -> bool {
        Lists::element_type(data_type).is_some_and(DataType::is_floating)
    }

    /// Reads `array`, whose type [`fit`](Self::fit)s.
    pub fn new(array: &dyn Array) -> Result<Self> {
        let Lists { elements, spans } = Lists::of(array).map_err(Error::invalid)?;
        let elements = cast(&elements, &DataType::Float32)?;
        let numbers = elements.as_primitive::<Float32Type>().values().clone();
        let is_whole = |(row, span): &(u32, Range<usize>)| {
            array.is_valid(*row as usize)
                && !span.is_empty()
                && elements
                    .nulls()
                    .is_none_or(|nulls| nulls.slice(span.start, span.len()).null_count() == 0)
                && numbers[span.clone()].iter().fold(true, |all, number| all & number.is_finite())
        };
        Ok(Self { rows: (0..).zip(spans).filter(is_whole).collect(), numbers })
    }

    /// Iterates over the rows that have a vector, as (row, vector).
    pub fn iter(&self) -> impl Iterator<Item = (u32, &[f32])> {
        self.rows.iter().map(|(row, span)| (*row, &self.numbers[span.clone()]))
    }

    pub(super) fn bytes(&self) -> usize {
        self.numbers.inner().capacity() + size_of_val(&self.rows[..])
    }
}
