//! Values as the model holds them.

use std::cmp::Ordering;

use fragmenta::arrow::array::{Array, AsArray, RecordBatch};
use fragmenta::arrow::compute::cast;
use fragmenta::arrow::datatypes::*;

/// One value, independent of its Arrow encoding.
///
/// `==` compares stored values, so −0.0 differs from 0.0 and NULL equals NULL. [`compare`](Self::compare) is SQL's
/// comparison.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Cell {
    /// NULL.
    Null,
    /// A boolean, an integer, or a value that is stored as an integer, such as a decimal, a date or a time.
    Integer(i256),
    /// The bits of a float, widened to 64. All NaNs are normalised to one bit pattern.
    Float(u64),
    /// Text or bytes.
    Bytes(Vec<u8>),
    /// The parts of a list, a struct, a map or an interval.
    Parts(Vec<Cell>),
}

/// One cell for each column.
pub type Row = Vec<Cell>;

impl Cell {
    /// Compares two values of one type. Returns `None` if either is NULL. NaN is greater than every number.
    pub fn compare(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Null, _) | (_, Self::Null) => None,
            (Self::Float(a), Self::Float(b)) => {
                let (a, b) = (f64::from_bits(*a), f64::from_bits(*b));
                a.partial_cmp(&b).or(Some(a.is_nan().cmp(&b.is_nan())))
            }
            _ => Some(self.cmp(other)),
        }
    }
}

impl From<i64> for Cell {
    fn from(number: i64) -> Self {
        Self::Integer(number.into())
    }
}

/// Converts a batch to rows of cells.
pub fn rows_of(batch: &RecordBatch) -> Vec<Row> {
    let columns: Vec<Vec<Cell>> = batch.columns().iter().map(|column| cells_of(column)).collect();
    (0..batch.num_rows())
        .map(|row| columns.iter().map(|column| column[row].clone()).collect())
        .collect()
}

/// Converts an array to cells.
///
/// # Panics
/// If no table can hold the array's type.
pub fn cells_of(array: &dyn Array) -> Vec<Cell> {
    use DataType::*;
    let as_type = |data_type: &DataType| cast(array, data_type).expect("the cast loses nothing");
    let each = |cell: &dyn Fn(usize) -> Cell| {
        (0..array.len())
            .map(|row| if array.is_null(row) { Cell::Null } else { cell(row) })
            .collect()
    };
    let float = |value: f64| Cell::Float(if value.is_nan() { f64::NAN } else { value }.to_bits());
    match array.data_type() {
        Null => vec![Cell::Null; array.len()],
        Dictionary(_, values) => cells_of(&as_type(values)),
        RunEndEncoded(_, values) => cells_of(&as_type(values.data_type())),
        Boolean => each(&|row| i64::from(array.as_boolean().value(row)).into()),
        Float16 | Float32 => cells_of(&as_type(&Float64)),
        Float64 => each(&|row| float(array.as_primitive::<Float64Type>().value(row))),
        Utf8 | LargeUtf8 | Utf8View | Binary | BinaryView | FixedSizeBinary(_) => {
            cells_of(&as_type(&LargeBinary))
        }
        LargeBinary => each(&|row| Cell::Bytes(array.as_binary::<i64>().value(row).to_vec())),
        Interval(IntervalUnit::DayTime) => each(&|row| {
            let IntervalDayTime { days, milliseconds } =
                array.as_primitive::<IntervalDayTimeType>().value(row);
            Cell::Parts(vec![i64::from(days).into(), i64::from(milliseconds).into()])
        }),
        List(_) => each(&|row| Cell::Parts(cells_of(&array.as_list::<i32>().value(row)))),
        LargeList(_) => each(&|row| Cell::Parts(cells_of(&array.as_list::<i64>().value(row)))),
        ListView(_) => each(&|row| Cell::Parts(cells_of(&array.as_list_view::<i32>().value(row)))),
        LargeListView(_) => {
            each(&|row| Cell::Parts(cells_of(&array.as_list_view::<i64>().value(row))))
        }
        FixedSizeList(..) => {
            each(&|row| Cell::Parts(cells_of(&array.as_fixed_size_list().value(row))))
        }
        Map(..) => each(&|row| Cell::Parts(cells_of(&array.as_map().value(row)))),
        Struct(_) => {
            let fields: Vec<Vec<Cell>> =
                array.as_struct().columns().iter().map(|field| cells_of(field)).collect();
            each(&|row| Cell::Parts(fields.iter().map(|field| field[row].clone()).collect()))
        }
        integer => {
            let data = array.to_data();
            let width = integer.primitive_width().expect("a table can hold the type");
            each(&|row| {
                let bytes = &data.buffers()[0][(data.offset() + row) * width..][..width];
                let is_negative = !integer.is_unsigned_integer() && bytes[width - 1] >= 0x80;
                let mut wide = [if is_negative { 0xFF } else { 0 }; 32];
                wide[..width].copy_from_slice(bytes);
                Cell::Integer(i256::from_le_bytes(wide))
            })
        }
    }
}
