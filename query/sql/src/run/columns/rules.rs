//! Collects the defaults, lengths and constraints of column definitions, and gives them to a table.

use datafusion::sql::sqlparser::ast::{
    ArrayElemTypeDef, CharLengthUnits, CharacterLength, ColumnDef, ColumnOption, ColumnOptionDef,
    DataType, Expr, GeneratedAs, SequenceOptions, TableConstraint, Value,
};
use fragmenta::{ColumnDefault, Error, Identity, Result, Table};
use fragmenta_provider::formula;

use super::constraints;
use crate::syntax::normalized;

/// What a statement declares about its columns, besides their types and `NOT NULL`.
#[derive(Debug, Default)]
pub(crate) struct Rules {
    defaults: Vec<(String, ColumnDefault)>,
    lengths: Vec<(String, u32)>,
    constraints: Vec<TableConstraint>,
}

impl Rules {
    /// Moves the rules out of `columns`, which keep only what DataFusion understands: a plain type and `NOT NULL`.
    pub(crate) fn take(
        columns: &mut [ColumnDef],
        constraints: Vec<TableConstraint>,
    ) -> Result<Self> {
        let mut rules = Self::default();
        columns.iter_mut().try_for_each(|column| rules.take_from(column))?;
        rules.constraints.extend(constraints);
        Ok(rules)
    }

    fn take_from(&mut self, column: &mut ColumnDef) -> Result<()> {
        let name = normalized(&column.name);
        let mut defaults = Vec::new();
        if let Some(integer) = serial_type(&column.data_type) {
            column.data_type = integer;
            defaults.push(Some(ColumnDefault::Identity(Identity::new(1, 1, false))));
        }
        self.lengths
            .extend(take_length(&mut column.data_type)?.map(|length| (name.clone(), length)));
        let (mut says_null, mut is_required, mut is_in_primary_key) = (false, false, false);
        for ColumnOptionDef { name: label, option } in std::mem::take(&mut column.options) {
            match option {
                ColumnOption::Null => says_null = true,
                ColumnOption::NotNull => is_required = true,
                ColumnOption::Default(_) | ColumnOption::Generated { .. } => {
                    defaults.push(column_default(option)?)
                }
                other => {
                    is_in_primary_key |= matches!(other, ColumnOption::PrimaryKey(_));
                    let refusal = Error::unsupported(format!("the clause {other}"));
                    self.constraints
                        .push(constraints::of_column(&column.name, label, other).ok_or(refusal)?);
                }
            }
        }
        if defaults.len() > 1 {
            return Err(Error::invalid(format!(
                "column '{name}' has more than one default or identity"
            )));
        }
        let default = defaults.pop().flatten();
        is_required |= matches!(default, Some(ColumnDefault::Identity(_)));
        if says_null && (is_required || is_in_primary_key) {
            return Err(Error::invalid(format!(
                "column '{name}' is declared NULL, and also NOT NULL, a primary key or an identity"
            )));
        }
        column.options.extend(
            is_required.then_some(ColumnOptionDef { name: None, option: ColumnOption::NotNull }),
        );
        self.defaults.extend(default.map(|default| (name, default)));
        Ok(())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.defaults.is_empty() && self.lengths.is_empty() && self.constraints.is_empty()
    }

    pub(super) fn default_of(&self, column: &str) -> Option<&ColumnDefault> {
        self.defaults.iter().find(|(name, _)| name == column).map(|(_, default)| default)
    }

    /// Whether `column` is `GENERATED ALWAYS AS IDENTITY`, and so takes no value from a query.
    pub(crate) fn is_generated(&self, column: &str) -> bool {
        matches!(self.default_of(column), Some(ColumnDefault::Identity(identity)) if identity.is_always)
    }

    /// Gives `table` the defaults, in one commit each. It blocks.
    pub(crate) fn set_defaults(&self, table: &Table) -> Result<()> {
        self.defaults
            .iter()
            .try_for_each(|(column, default)| table.set_default(column, Some(default)).map(drop))
    }

    /// Gives `table` the lengths and the constraints, in one commit each. It blocks.
    pub(crate) fn add_constraints(&self, table: &Table) -> Result<()> {
        for (column, length) in &self.lengths {
            table.set_max_length(column, Some(*length))?;
        }
        for written in &self.constraints {
            table.add_constraint(&constraints::convert(written, table.snapshot()?.schema())?)?;
        }
        Ok(())
    }
}

/// Converts a `DEFAULT` or a `GENERATED … AS IDENTITY` clause. `DEFAULT NULL` is the same as no default.
pub(super) fn column_default(option: ColumnOption) -> Result<Option<ColumnDefault>> {
    Ok(Some(match option {
        ColumnOption::Default(Expr::Value(literal)) if literal.value == Value::Null => {
            return Ok(None);
        }
        ColumnOption::Default(value) => ColumnDefault::Expression(formula::store_default(value)?),
        ColumnOption::Generated {
            generated_as,
            sequence_options: Some(options),
            generation_expr: None,
            ..
        } => ColumnDefault::Identity(identity(&options, generated_as == GeneratedAs::Always)?),
        other => {
            return Err(Error::unsupported(format!(
                "the clause {other}, which is spelled ALTER TABLE … ADD COLUMN c [type] AS expression,"
            )));
        }
    }))
}

fn identity(options: &[SequenceOptions], is_always: bool) -> Result<Identity> {
    let (mut start, mut step) = (None, 1);
    for option in options {
        match option {
            SequenceOptions::StartWith(number, _) => start = Some(whole_number(number)?),
            SequenceOptions::IncrementBy(number, _) => step = whole_number(number)?,
            // `Cycle(true)` is how the parser spells `NO CYCLE`.
            SequenceOptions::MinValue(None)
            | SequenceOptions::MaxValue(None)
            | SequenceOptions::Cycle(true) => {}
            other => {
                return Err(Error::unsupported(format!(
                    "{} in an identity",
                    other.to_string().trim()
                )));
            }
        }
    }
    Ok(Identity::new(start.unwrap_or(step.signum()), step, is_always))
}

pub(super) fn whole_number(number: &Expr) -> Result<i64> {
    let refusal =
        |_| Error::invalid(format!("an identity counts in BIGINT, and {number} is not one"));
    number.to_string().parse().map_err(refusal)
}

/// Returns the integer type of `SERIAL` or one of its variants.
fn serial_type(written: &DataType) -> Option<DataType> {
    let DataType::Custom(name, modifiers) = written else { return None };
    match &*name.to_string().to_lowercase() {
        _ if !modifiers.is_empty() => None,
        "smallserial" | "serial2" => Some(DataType::SmallInt(None)),
        "serial" | "serial4" => Some(DataType::Int(None)),
        "bigserial" | "serial8" => Some(DataType::BigInt(None)),
        _ => None,
    }
}

/// Turns a type such as `VARCHAR(n)` into plain text, and returns `n`. Fails for a length inside a list, a struct or a
/// map, where it would not be enforced.
pub(super) fn take_length(written: &mut DataType) -> Result<Option<u32>> {
    use DataType::*;
    let length = match written {
        Varchar(length)
        | Nvarchar(length)
        | CharacterVarying(length)
        | CharVarying(length)
        | Char(length)
        | Character(length) => match *length {
            Some(CharacterLength::IntegerLength {
                unit: Some(CharLengthUnits::Octets), ..
            }) => {
                return Err(Error::unsupported("a length in OCTETS"));
            }
            Some(CharacterLength::IntegerLength { length, .. }) => Some(length),
            Some(CharacterLength::Max) | None => None,
        },
        String(length) => *length,
        Array(ArrayElemTypeDef::AngleBracket(item) | ArrayElemTypeDef::SquareBracket(item, _)) => {
            return refuse_lengths([&mut **item]);
        }
        Struct(fields, _) => {
            return refuse_lengths(fields.iter_mut().map(|field| &mut field.field_type));
        }
        Map(key, value, _) => return refuse_lengths([&mut **key, &mut **value]),
        _ => return Ok(None),
    };
    let checked = length.map(|length| {
        let out_of_range =
            || Error::invalid(format!("the length in {written} must be from 1 to {}", u32::MAX));
        u32::try_from(length).ok().filter(|length| *length > 0).ok_or_else(out_of_range)
    });
    *written = Text;
    checked.transpose()
}

fn refuse_lengths<'a>(parts: impl IntoIterator<Item = &'a mut DataType>) -> Result<Option<u32>> {
    for part in parts {
        if let Some(length) = take_length(part)? {
            return Err(Error::invalid(format!(
                "the length {length} cannot be enforced inside a list, a struct or a map; write STRING there"
            )));
        }
    }
    Ok(None)
}
