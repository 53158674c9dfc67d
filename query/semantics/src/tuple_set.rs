//! Evaluates `(a, b) IN (…)` with a long list of constants as a hash set lookup.
//!
//! The syntax is first rewritten to `tuple_in(a IN (…), b IN (…))`, so that type coercion treats
//! each column and its constants like an ordinary `IN` list. After coercion, the constants move
//! into a [`TupleSet`].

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

/// The placeholder function in the syntax tree. [`build`] replaces it before execution.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct TupleIn;

impl TupleIn {
    pub(crate) const NAME: &str = "tuple_in";

    fn misused<T>() -> Result<T> {
        plan_err!("write (a, b) IN (…) instead of {}", Self::NAME)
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

/// Replaces a [`TupleIn`] call with a [`TupleSet`] call. The operands must have their final types.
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

/// If `expr` looks up a tuple in a list of constants, returns each element of the tuple with the
/// constants for its position.
///
/// Adding `AND element IN (constants)` does not change the value of `expr`, and an index can serve
/// that test.
pub fn tuple_parts(expr: &Expr) -> Option<impl Iterator<Item = (&Expr, &ArrayRef)>> {
    kernel_of::<TupleSet>(expr).map(|(set, parts)| parts.iter().zip(&set.columns))
}

/// For each element of a tuple, whether it is NULL.
type NullParts = Vec<bool>;

/// A set of tuples, keyed by the elements that are not `skipped`. An element is skipped if it is
/// NULL in the tuple or in the row being looked up.
struct Table {
    skipped: NullParts,
    keys: HashSet<Vec<u8>>,
}

struct TupleSet {
    columns: Vec<ArrayRef>,
    /// Includes a hash of the constants, because the optimizer treats two expressions with the same
    /// name as the same column.
    name: String,
    /// The tables to probe for each pattern of NULLs in a row. They are built on first use.
    tables: Mutex<HashMap<NullParts, Arc<[Table]>>>,
}

impl TupleSet {
    fn new(columns: Vec<ArrayRef>) -> Result<Self> {
        let encoded = Encoded::new(&columns)?;
        let mut digest = DefaultHasher::new();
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
        let encoded = Encoded::new(&self.columns)?;
        let mut tables = HashMap::<_, HashSet<_>>::new();
        for tuple in 0..self.columns[0].len() {
            let skipped: NullParts = encoded
                .nulls(tuple)
                .zip(nulls)
                .map(|(in_tuple, in_row)| in_tuple || *in_row)
                .collect();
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

    /// Returns true for a row that equals a tuple. Otherwise returns NULL if the row matches a
    /// tuple wherever neither has a NULL, and false if it does not.
    fn invoke(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        on_arrays(&call.args, |parts| {
            let parts = parts
                .iter()
                .zip(&self.columns)
                .map(|(part, constants)| cast(part, constants.data_type()));
            let parts = parts.collect::<Result<Vec<ArrayRef>, _>>()?;
            let encoded = Encoded::new(&parts)?;
            let mut key = Vec::new();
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

/// Columns in Arrow's row encoding. Equal values have equal bytes, and no value's bytes are a
/// prefix of another's, so concatenated values form an unambiguous key.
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
