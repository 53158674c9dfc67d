//! Operands: the values that predicates test and that indexes use as keys.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StructArray};
use arrow::buffer::NullBuffer;
use arrow::compute::{cast, is_null, nullif};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema};

use crate::error::{FilterError, Result};
use crate::expression::{column_index, evaluate};
use crate::{Compiler, Expression, Formula};

/// A value of each row: a column, or a value derived from columns.
///
/// An index can serve a predicate whose operand equals the index's key.
///
/// ```
/// use fragmenta_filter::{col, point};
///
/// assert_eq!(col("address").field("city").to_string(), "address.city");
/// assert_eq!(point("longitude", "latitude").to_string(), "st_point(longitude, latitude)");
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Operand {
    /// A column, by name.
    Column(String),
    /// A field of a struct. It is NULL if the struct is NULL.
    Field(Box<Operand>, String),
    /// A point, made from its x and y coordinates. It is NULL if either coordinate is NULL.
    Point(Box<Operand>, Box<Operand>),
    /// A formula, with the expression that evaluates it.
    Computed(Formula, Arc<dyn Expression>),
}

/// The column `name`.
pub fn col(name: impl Into<String>) -> Operand {
    Operand::Column(name.into())
}

/// SQL's `st_point(x, y)`.
pub fn point(x: impl Into<Operand>, y: impl Into<Operand>) -> Operand {
    Operand::Point(Box::new(x.into()), Box::new(y.into()))
}

/// A string converts to the column of that name.
impl<T: AsRef<str>> From<T> for Operand {
    fn from(name: T) -> Self {
        col(name.as_ref())
    }
}

impl Operand {
    /// The field `name` of this struct.
    #[must_use]
    pub fn field(self, name: impl Into<String>) -> Self {
        Self::Field(Box::new(self), name.into())
    }

    /// The names of the columns that the operand reads, possibly with duplicates.
    pub fn columns(&self) -> Vec<String> {
        match self {
            Self::Column(name) => vec![name.clone()],
            Self::Field(parent, _) => parent.columns(),
            Self::Point(x, y) => [x.columns(), y.columns()].concat(),
            Self::Computed(formula, _) => formula.columns.clone(),
        }
    }

    /// Returns a field with the operand's type in `schema`.
    pub fn resolve(&self, schema: &Schema) -> Result<FieldRef> {
        let named = |data_type: DataType| Field::new(self.to_string(), data_type, true);
        Ok(match self {
            Self::Column(name) => schema.fields()[column_index(schema, name)?].clone(),
            Self::Field(parent, name) => {
                let child = match parent.resolve(schema)?.data_type() {
                    DataType::Struct(fields) => fields.find(name).map(|(_, child)| child.clone()),
                    _ => None,
                };
                let child =
                    child.ok_or_else(|| FilterError::UnknownColumn { column: self.to_string() })?;
                Arc::new(named(child.data_type().clone()).with_metadata(child.metadata().clone()))
            }
            Self::Point(x, y) => {
                for coordinate in [x.resolve(schema)?, y.resolve(schema)?] {
                    if !coordinate.data_type().is_numeric() {
                        return Err(FilterError::wrong_type(&coordinate, "a number"));
                    }
                }
                Arc::new(named(DataType::Struct(coordinates())))
            }
            Self::Computed(formula, _) => {
                formula.columns.iter().try_for_each(|name| column_index(schema, name).map(drop))?;
                Arc::new(named(formula.data_type.clone()))
            }
        })
    }

    /// Returns the operand's value for each of `rows`.
    pub fn evaluate(&self, rows: &RecordBatch) -> Result<ArrayRef> {
        match self {
            Self::Column(name) => Ok(rows.column(column_index(rows.schema_ref(), name)?).clone()),
            Self::Field(parent, name) => {
                let parent = parent.evaluate(rows)?;
                match parent.as_struct_opt().and_then(|parent| parent.column_by_name(name)) {
                    Some(child) if parent.null_count() == 0 => Ok(child.clone()),
                    Some(child) => Ok(nullif(child, &is_null(&parent)?)?),
                    None => Err(FilterError::UnknownColumn { column: self.to_string() }),
                }
            }
            Self::Point(x, y) => {
                let floats = |of: &Self| {
                    Ok::<ArrayRef, FilterError>(cast(&of.evaluate(rows)?, &DataType::Float64)?)
                };
                let (x, y) = (floats(x)?, floats(y)?);
                let nulls = NullBuffer::union(x.nulls(), y.nulls());
                Ok(Arc::new(StructArray::try_new(coordinates(), vec![x, y], nulls)?))
            }
            Self::Computed(formula, expression) => {
                evaluate(expression.as_ref(), &formula.data_type, rows)
            }
        }
    }

    /// Whether the operand contains an [`Expression`], which may be slow and may fail on some rows.
    pub fn is_computed(&self) -> bool {
        match self {
            Self::Column(_) => false,
            Self::Field(parent, _) => parent.is_computed(),
            Self::Point(x, y) => x.is_computed() || y.is_computed(),
            Self::Computed(..) => true,
        }
    }

    /// Returns the operand with each formula compiled by `compiler`, for a table with this schema.
    pub fn compiled(self, compiler: &dyn Compiler, schema: &Schema) -> Result<Self> {
        Ok(match self {
            Self::Column(_) => self,
            Self::Field(parent, name) => parent.compiled(compiler, schema)?.field(name),
            Self::Point(x, y) => {
                point(x.compiled(compiler, schema)?, y.compiled(compiler, schema)?)
            }
            Self::Computed(formula, _) => match compiler.compile(&formula, schema) {
                Ok(expression) => Self::Computed(formula, expression),
                Err(source) => {
                    return Err(FilterError::Expression {
                        expression: formula.to_string(),
                        source,
                    });
                }
            },
        })
    }
}

impl Eq for Operand {}

impl PartialEq for Operand {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Column(a), Self::Column(b)) => a == b,
            (Self::Field(a, name), Self::Field(b, other)) => name == other && a == b,
            (Self::Point(x, y), Self::Point(u, v)) => x == u && y == v,
            (Self::Computed(a, _), Self::Computed(b, _)) => a == b,
            _ => false,
        }
    }
}

fn coordinates() -> Fields {
    ["x", "y"].map(|name| Field::new(name, DataType::Float64, true)).into_iter().collect()
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Column(name) => f.write_str(name),
            Self::Field(parent, name) => write!(f, "{parent}.{name}"),
            Self::Point(x, y) => write!(f, "st_point({x}, {y})"),
            Self::Computed(formula, _) => formula.fmt(f),
        }
    }
}
