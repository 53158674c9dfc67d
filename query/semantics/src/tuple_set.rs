//! `(a, b) IN (…)` with a long list of constants, as a lookup in a hash set.
//!
//! The syntax becomes `tuple_in(a IN (…), b IN (…))`, so that each column gets a common type with its constants as it
//! would alone. After type coercion, the constants move into the function.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex, PoisonError};

use datafusion::arrow::array::{Array, ArrayRef, BooleanArray};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::arrow::row::{RowConverter, Rows, SortField};
use datafusion::common::float_semantics::normalize_floats;
use datafusion::common::{DFSchema, Result, ScalarValue, plan_err};
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{ColumnarValue, Expr, ExprSchemable, ScalarFunctionArgs};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;

use crate::kernel::{Kernel, arguments_of, call, kernel_of, on_arrays};

/// The function as the syntax has it.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct TupleIn;

impl TupleIn {
    pub(crate) const NAME: &str = "tuple_in";

    fn misused<T>() -> Result<T> {
        plan_err!("write (a, b) IN (…) in the place of {}", Self::NAME)
    }
}

impl Kernel for TupleIn {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn result(&self, _: &[FieldRef]) -> Result<Field> {
        Ok(Field::new("", DataType::Boolean, true))
    }

    fn is_strict(&self) -> bool {
        false
    }

    fn invoke(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Self::misused()
    }
}

/// Replaces a call of [`TupleIn`] whose operands have their final types.
pub(crate) fn build(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let Some(lists) = arguments_of::<TupleIn>(&expr) else { return Ok(expr) };
    let simplifier = ExprSimplifier::new(SimplifyContext::builder().build());
    let (mut subjects, mut columns) = (Vec::new(), Vec::<ArrayRef>::new());
    for list in lists {
        let Expr::InList(InList { expr: subject, list, negated: false }) = list else {
            return TupleIn::misused();
        };
        if columns.first().is_some_and(|first| first.len() != list.len()) {
            return TupleIn::misused();
        }
        let constant = |item: &Expr| match item {
            Expr::Literal(value, _) => Ok(value.clone()),
            other => simplifier
                .simplify(other.clone())?
                .as_literal()
                .cloned()
                .map_or_else(TupleIn::misused, Ok),
        };
        let values = ScalarValue::iter_to_array(
            list.iter().map(constant).collect::<Result<Vec<ScalarValue>>>()?,
        )?;
        columns.push(match subject.get_type(schema)? {
            DataType::Dictionary(_, plain) => cast(&values, &plain)?,
            plain => cast(&values, &plain)?,
        });
        subjects.push(Expr::clone(subject));
    }
    Ok(call(TupleSet::new(columns)?, subjects))
}

/// If `expr` looks a tuple up in a list of constants, each part of the tuple with its constants.
///
/// `expr` has the same value with `AND part IN (constants)` for any part, and an index can serve that test.
pub fn tuple_parts(expr: &Expr) -> Option<impl Iterator<Item = (&Expr, &ArrayRef)>> {
    kernel_of::<TupleSet>(expr).map(|(set, parts)| parts.iter().zip(&set.columns))
}

/// Which parts of a tuple are NULL.
type NullParts = Vec<bool>;

/// Tuples, as keys of the parts that are not skipped.
struct Table {
    skipped: NullParts,
    keys: HashSet<Vec<u8>>,
}

struct TupleSet {
    columns: Vec<ArrayRef>,
    /// It has a hash of the constants, because the optimizer takes two expressions with one name for the same column.
    name: String,
    /// For the rows that have NULL in some parts, the tables to look in. Each is built when a row first needs it.
    tables: Mutex<HashMap<NullParts, Arc<[Table]>>>,
}

impl TupleSet {
    fn new(columns: Vec<ArrayRef>) -> Result<Self> {
        let (encoded, mut digest) = (Encoded::new(&columns)?, DefaultHasher::new());
        encoded.0.iter().flat_map(|(rows, _)| rows).for_each(|row| row.hash(&mut digest));
        Ok(Self {
            columns,
            name: format!("in_tuples_{:016x}", digest.finish()),
            tables: Mutex::default(),
        })
    }

    fn tables_for(&self, nulls: &NullParts) -> Result<Arc<[Table]>> {
        let mut known = self.tables.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(tables) = known.get(nulls) {
            return Ok(tables.clone());
        }
        let (encoded, mut tables) = (Encoded::new(&self.columns)?, HashMap::<_, HashSet<_>>::new());
        for tuple in 0..self.columns[0].len() {
            let skipped: NullParts =
                encoded.nulls(tuple).zip(nulls).map(|(own, other)| own || *other).collect();
            let mut key = Vec::new();
            encoded.write_key(tuple, &skipped, &mut key);
            tables.entry(skipped).or_default().insert(key);
        }
        let mut tables =
            Vec::from_iter(tables.into_iter().map(|(skipped, keys)| Table { skipped, keys }));
        // The table that skips nothing comes first, because a match there is certain.
        tables.sort_by(|a, b| a.skipped.cmp(&b.skipped));
        Ok(known.entry(nulls.clone()).or_insert(tables.into()).clone())
    }
}

impl Kernel for TupleSet {
    fn name(&self) -> &str {
        &self.name
    }

    fn result(&self, _: &[FieldRef]) -> Result<Field> {
        Ok(Field::new("", DataType::Boolean, true))
    }

    fn is_strict(&self) -> bool {
        false
    }

    /// A row that equals a tuple is in the list. It is unknown whether one is that differs only where either has NULL.
    fn invoke(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        on_arrays(&call.args, |parts| {
            let parts =
                parts.iter().zip(&self.columns).map(|(part, own)| cast(part, own.data_type()));
            let parts = parts.collect::<Result<Vec<ArrayRef>, _>>()?;
            let (encoded, mut key) = (Encoded::new(&parts)?, Vec::new());
            let mut nulls = vec![false; parts.len()];
            let mut tables = self.tables_for(&nulls)?;
            let answer = |row: usize| {
                if !encoded.nulls(row).eq(nulls.iter().copied()) {
                    nulls = encoded.nulls(row).collect();
                    tables = self.tables_for(&nulls)?;
                }
                let found = tables.iter().find(|table| {
                    encoded.write_key(row, &table.skipped, &mut key);
                    table.keys.contains(&key)
                });
                Ok(found
                    .map_or(Some(false), |table| (!table.skipped.contains(&true)).then_some(true)))
            };
            Ok(Arc::new((0..parts[0].len()).map(answer).collect::<Result<BooleanArray>>()?))
        })
    }
}

impl PartialEq for TupleSet {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.columns == other.columns
    }
}

impl Eq for TupleSet {}

impl Hash for TupleSet {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl fmt::Debug for TupleSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// Columns in an encoding in which equal values have equal bytes, and no value's bytes start another's.
struct Encoded(Vec<(Rows, Option<NullBuffer>)>);

impl Encoded {
    fn new(columns: &[ArrayRef]) -> Result<Self> {
        let encode = |column: &ArrayRef| {
            let converter = RowConverter::new(vec![SortField::new(column.data_type().clone())])?;
            Ok((converter.convert_columns(&[normalize_floats(column)])?, column.logical_nulls()))
        };
        columns.iter().map(encode).collect::<Result<_>>().map(Self)
    }

    fn nulls(&self, row: usize) -> impl Iterator<Item = bool> {
        self.0.iter().map(move |(_, nulls)| nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)))
    }

    fn write_key(&self, row: usize, skipped: &[bool], key: &mut Vec<u8>) {
        key.clear();
        for ((rows, _), _) in self.0.iter().zip(skipped).filter(|(_, is_skipped)| !**is_skipped) {
            key.extend_from_slice(rows.row(row).data());
        }
    }
}
