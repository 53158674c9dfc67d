//! Generates random types, values and filters from a seed.

use std::sync::Arc;

use fragmenta::arrow::array::*;
use fragmenta::arrow::buffer::{Buffer, NullBuffer, OffsetBuffer};
use fragmenta::arrow::compute::{cast, take};
use fragmenta::arrow::datatypes::*;

use fragmenta::{Operand, col, point};

use crate::{Comparison, Filter};

/// A generator of test data. The same seed always produces the same data.
///
/// Values come from small sets, so that duplicates are common. The sets include the difficult cases: the ends of each
/// range, both zeros, NaN, the empty string, and long strings with a common prefix.
#[derive(Clone, Debug)]
pub struct Random(fastrand::Rng);

impl Random {
    /// Creates a generator from a seed.
    pub fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    /// Returns a number below `limit`, which must not be 0.
    pub fn below(&mut self, limit: usize) -> usize {
        self.0.usize(..limit)
    }

    /// Returns true with a probability of 1 in `times`.
    pub fn one_in(&mut self, times: usize) -> bool {
        self.below(times) == 0
    }

    /// Returns one of `choices`, which must not be empty.
    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// Returns one example of each kind of type that has an order, and so can be indexed.
    pub fn ordered_types() -> Vec<DataType> {
        use DataType::*;
        let mut types = vec![
            Boolean, Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64, Float16, Float32,
            Float64,
        ];
        types.extend([
            Decimal32(9, 2),
            Decimal64(18, 0),
            Decimal128(12, 3),
            Decimal128(38, 10),
            Decimal256(10, 1),
            Decimal256(76, 5),
        ]);
        types.extend([
            Date32,
            Date64,
            Time32(TimeUnit::Second),
            Time64(TimeUnit::Nanosecond),
            Duration(TimeUnit::Millisecond),
        ]);
        types.extend([
            Timestamp(TimeUnit::Second, None),
            Timestamp(TimeUnit::Microsecond, Some("Europe/Paris".into())),
        ]);
        types.extend([Interval(IntervalUnit::YearMonth), Interval(IntervalUnit::DayTime)]);
        types.extend([
            Utf8,
            LargeUtf8,
            Utf8View,
            Binary,
            LargeBinary,
            BinaryView,
            FixedSizeBinary(3),
        ]);
        types.extend([Utf8, Binary].map(|values| Dictionary(Box::new(Int32), Box::new(values))));
        types
    }

    /// Returns columns that the built-in index method `method` can index, and the key to index. Panics on any other
    /// method.
    pub fn indexable(&mut self, method: &str) -> (Vec<Field>, Operand) {
        let ordered = Self::ordered_types();
        let is_nullable = !self.one_in(5);
        let field = |name: &str, data_type: DataType| Field::new(name, data_type, is_nullable);
        let data_type = match method {
            "btree" | "bitmap" | "zonemap" | "bloomfilter" => self.pick(&ordered),
            "ngram" | "fm" => {
                let coded =
                    DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8));
                self.pick(&[DataType::Utf8, DataType::LargeUtf8, DataType::Utf8View, coded])
            }
            "label_list" => {
                let item = Arc::new(field(
                    "item",
                    if self.one_in(3) { DataType::Utf8 } else { self.pick(&ordered) },
                ));
                let lists = [
                    DataType::List,
                    DataType::List,
                    DataType::LargeList,
                    DataType::ListView,
                    |item| DataType::FixedSizeList(item, 2),
                ];
                self.pick(&lists)(item)
            }
            "rtree" => {
                return (
                    vec![
                        field("x", DataType::Float64),
                        field("y", self.pick(&[DataType::Float32, DataType::Int8])),
                    ],
                    point("x", "y"),
                );
            }
            other => panic!("no key is known for {other}"),
        };
        (vec![field("k", data_type)], col("k"))
    }

    /// Returns a type that a table stores without conversion, nested up to `depth` levels deep.
    pub fn data_type(&mut self, depth: usize) -> DataType {
        if depth == 0 || self.one_in(3) {
            return if self.one_in(30) {
                DataType::Null
            } else {
                self.pick(&Self::ordered_types())
            };
        }
        let item = Arc::new(self.field("item", depth - 1));
        match self.below(7) {
            0 => DataType::List(item),
            1 => DataType::LargeList(item),
            2 => DataType::ListView(item),
            3 => DataType::FixedSizeList(item, 2),
            4 => {
                let pair = vec![
                    Field::new("key", DataType::Utf8, false),
                    item.as_ref().clone().with_name("value"),
                ];
                DataType::Map(Arc::new(Field::new_struct("entries", pair, false)), false)
            }
            _ => DataType::Struct(vec![item, Arc::new(self.field("other", depth - 1))].into()),
        }
    }

    fn field(&mut self, name: &str, depth: usize) -> Field {
        let data_type = self.data_type(depth);
        let is_nullable = data_type == DataType::Null || !self.one_in(4);
        Field::new(name, data_type, is_nullable)
    }

    /// Returns a schema with columns `c0`, `c1` and so on. The first two have ordered types, and the others may be
    /// nested.
    pub fn schema(&mut self) -> SchemaRef {
        let ordered = ["c0", "c1"]
            .map(|name| Field::new(name, self.pick(&Self::ordered_types()), !self.one_in(5)));
        let others: Vec<Field> =
            (2..2 + self.below(3)).map(|number| self.field(&format!("c{number}"), 2)).collect();
        Arc::new(Schema::new([&ordered[..], &others].concat()))
    }

    /// Returns a batch of `rows` random rows.
    pub fn batch(&mut self, schema: &SchemaRef, rows: usize) -> RecordBatch {
        let columns = schema.fields().iter().map(|field| self.array(field, rows)).collect();
        RecordBatch::try_new(schema.clone(), columns).expect("the columns fit their fields")
    }

    /// Returns `len` random values for `field`.
    pub fn array(&mut self, field: &Field, len: usize) -> ArrayRef {
        use DataType::*;
        let null_odds = if field.is_nullable() { self.pick(&[0, 2, 6, 6]) } else { 0 };
        let nulls = (null_odds > 0)
            .then(|| (0..len).map(|_| !self.one_in(null_odds)).collect::<NullBuffer>());
        let data_type = field.data_type();
        let values: ArrayRef = match data_type {
            Null => return new_null_array(&Null, len),
            Struct(fields) => {
                let columns = fields.iter().map(|field| self.array(field, len)).collect();
                return Arc::new(StructArray::new(fields.clone(), columns, nulls));
            }
            FixedSizeList(item, size) => {
                return Arc::new(FixedSizeListArray::new(
                    item.clone(),
                    *size,
                    self.array(item, len * *size as usize),
                    nulls,
                ));
            }
            List(item) | LargeList(item) | ListView(item) | LargeListView(item) | Map(item, _) => {
                let offsets = OffsetBuffer::<i32>::from_lengths(
                    (0..len).map(|_| self.below(4)).collect::<Vec<usize>>(),
                );
                let items = self.array(item, offsets[len] as usize);
                match data_type {
                    Map(_, is_sorted) => {
                        return Arc::new(MapArray::new(
                            item.clone(),
                            offsets,
                            items.as_struct().clone(),
                            nulls,
                            *is_sorted,
                        ));
                    }
                    _ => Arc::new(ListArray::new(item.clone(), offsets, items, None)),
                }
            }
            Dictionary(_, values) => {
                self.array(&Field::new("", DataType::clone(values), false), len)
            }
            Boolean => Arc::new((0..len).map(|_| Some(self.0.bool())).collect::<BooleanArray>()),
            Float16 | Float32 | Float64 => {
                Arc::new(Float64Array::from_iter_values((0..len).map(|_| self.float())))
            }
            Utf8 | LargeUtf8 | Utf8View => {
                Arc::new(StringArray::from_iter_values((0..len).map(|_| self.text())))
            }
            Binary | LargeBinary | BinaryView => {
                Arc::new(BinaryArray::from_iter_values((0..len).map(|_| self.bytes())))
            }
            FixedSizeBinary(width) => {
                let bytes: Vec<u8> =
                    (0..len * *width as usize).map(|_| self.pick(&[0, 1, 0xFF])).collect();
                Arc::new(FixedSizeBinaryArray::new(*width, bytes.into(), None))
            }
            _ => self.integers(data_type, len),
        };
        let values = cast(&values, data_type).expect("the values can be cast to the type");
        take(&values, &UInt32Array::new((0..len as u32).collect(), nulls), None)
            .expect("the rows exist")
    }

    fn float(&mut self) -> f64 {
        let awkward =
            [0.0, -0.0, f64::NAN, f64::INFINITY, f64::NEG_INFINITY, f64::MAX, f64::MIN_POSITIVE];
        if self.one_in(3) { self.pick(&awkward) } else { f64::from(self.0.i32(-6..6)) / 2.0 }
    }

    fn text(&mut self) -> String {
        let start = self.pick(&[0, 0, 0, 7, 70]);
        let end = (0..self.below(3))
            .map(|_| self.pick(&["a", "b", "\0", "%", "é", "É", "B", " ", "東", "\u{10FFFF}"]));
        end.fold("a".repeat(start), |text, more| text + more)
    }

    fn bytes(&mut self) -> Vec<u8> {
        let start = vec![self.pick(&[1, 0xFF]); self.pick(&[0, 0, 0, 8, 70])];
        start.into_iter().chain((0..self.below(3)).map(|_| self.pick(&[0, 1, 0xFF]))).collect()
    }

    fn integers(&mut self, data_type: &DataType, len: usize) -> ArrayRef {
        use DataType::*;
        let width = data_type.primitive_width().expect("a table can hold the type");
        let highest = match data_type {
            Decimal32(digits, _)
            | Decimal64(digits, _)
            | Decimal128(digits, _)
            | Decimal256(digits, _) => i256::from(10).wrapping_pow(u32::from(*digits)) - i256::ONE,
            _ => i256::from(2).wrapping_pow(width as u32 * 8 - 1) - i256::ONE,
        };
        let lowest = if data_type.is_decimal() { -highest } else { -highest - i256::ONE };
        let mut bytes = Vec::new();
        for _ in 0..len {
            let value = if self.one_in(5) {
                self.pick(&[lowest, highest, highest / i256::from(3)])
            } else {
                self.0.i64(-5..8).into()
            };
            bytes.extend_from_slice(&value.to_le_bytes()[..width]);
        }
        let data = ArrayData::builder(data_type.clone())
            .len(len)
            .add_buffer(Buffer::from_slice_ref(&bytes));
        make_array(data.build().expect("the buffer fits the type"))
    }

    /// Returns a filter on the columns of `schema`, nested up to `depth` levels deep. If the schema has columns `x` and
    /// `y`, the filter may test them as a point.
    pub fn filter(&mut self, schema: &Schema, depth: usize) -> Filter {
        if depth > 0 && !self.one_in(3) {
            let mut parts: Vec<Filter> =
                (0..2 + self.below(2)).map(|_| self.filter(schema, depth - 1)).collect();
            return match self.below(9) {
                0 => Filter::Opaque(Box::new(parts.remove(0))),
                1..=2 => Filter::Not(Box::new(parts.remove(0))),
                3..=5 => Filter::All(parts),
                _ => Filter::Any(parts),
            };
        }
        if ["x", "y"].iter().all(|name| schema.index_of(name).is_ok()) && !self.one_in(4) {
            let [x, y, width, height] = [(); 4].map(|()| f64::from(self.0.u32(0..12)) / 2.0);
            return Filter::InBox(
                "x".into(),
                "y".into(),
                [x - 4.0, y - 4.0, x - 4.0 + width, y - 4.0 + height],
            );
        }
        let field = self.pick(schema.fields());
        let name = field.name().clone();
        let constants = field.as_ref().clone().with_nullable(self.one_in(4));
        let is_text = matches!(field.data_type(), DataType::Dictionary(_, values) if values.is_string())
            || field.data_type().is_string();
        if let DataType::List(item)
        | DataType::LargeList(item)
        | DataType::ListView(item)
        | DataType::FixedSizeList(item, _) = field.data_type()
            && Self::ordered_types().contains(item.data_type())
            && !self.one_in(6)
        {
            let needles = item.as_ref().clone().with_nullable(self.one_in(6));
            let count = self.pick(&[0, 1, 1, 1, 2, 3]);
            let values = self.array(&needles, count);
            return if self.one_in(2) {
                Filter::HasAny(name, values)
            } else {
                Filter::HasAll(name, values)
            };
        }
        match self.below(8) {
            kind if kind == 0 || field.data_type().is_nested() || field.data_type().is_null() => {
                Filter::IsNull(name)
            }
            1 if is_text => Filter::StartsWith(name, self.text()),
            3 if is_text => Filter::Contains(name, self.text()),
            4 | 5 if is_text => {
                let [start, middle, end] =
                    [(); 3].map(|()| self.pick(&["", "%", "%", "_", "\\%", "AAA"]));
                Filter::Like(
                    name,
                    format!("{start}{}{middle}{}{end}", self.text(), self.pick(&["", "é", "東"])),
                    self.one_in(2),
                )
            }
            2 => {
                let count = self.below(5);
                Filter::In(name, self.array(&constants, count))
            }
            _ => {
                use Comparison::*;
                Filter::Compare(
                    name,
                    self.pick(&[Eq, Eq, Ne, Lt, Le, Gt, Ge]),
                    self.array(&constants, 1),
                )
            }
        }
    }
}
