//! Converts an index's keys between column names, which users write, and field ids, which the
//! manifest stores.

use std::sync::Arc;

use arrow::datatypes::Field;
use fragmenta_filter::{Formula, Operand};
use fragmenta_format::{Error, IndexDefinition, IndexKey, Result, Schema, StoredExpression};
use fragmenta_indexes::{Method, methods};

/// Returns an index's keys, with the names that their columns have in `schema`. Formulas are not
/// compiled.
pub fn operands(definition: &IndexDefinition, schema: &Schema) -> Result<Vec<Operand>> {
    let keys = definition.keys.iter().map(|key| operand(key, schema)).collect::<Option<_>>();
    keys.ok_or_else(|| Error::unsupported(format!("the key of index '{}'", definition.name)))
}

fn operand(key: &IndexKey, schema: &Schema) -> Option<Operand> {
    let name = |id| Some(schema.by_id(id)?.name().clone());
    Some(match key {
        IndexKey::Column(id) => Operand::Column(name(*id)?),
        IndexKey::Field(parent, field) => operand(parent, schema)?.field(field),
        IndexKey::Point(x, y) => fragmenta_filter::point(operand(x, schema)?, operand(y, schema)?),
        IndexKey::Computed(StoredExpression { text, inputs, data_type, semantics }) => {
            let columns = inputs.iter().map(|id| name(*id)).collect::<Option<Vec<String>>>()?;
            let formula = Formula::new(text, columns, data_type.clone(), *semantics);
            Operand::Computed(formula.clone(), Arc::new(formula))
        }
        _ => return None,
    })
}

/// Converts `keys` to their stored form. It fails if `method` cannot index them.
pub(crate) fn checked(
    method: &dyn Method,
    keys: &[Operand],
    schema: &Schema,
) -> Result<Vec<IndexKey>> {
    if keys.is_empty() || (keys.len() > 1 && !method.is_sorted()) {
        return Err(Error::invalid(format!(
            "a {} index takes one key, not {}; only a btree takes more",
            method.name(),
            keys.len()
        )));
    }
    let check = |given: &Operand| {
        let key = stored(given, schema)?;
        let field = operand(&key, schema)
            .as_ref()
            .unwrap_or(given)
            .resolve(schema.arrow())
            .map_err(Error::invalid)?;
        check_type(method, &field).map(|()| key)
    };
    keys.iter().map(check).collect()
}

fn stored(operand: &Operand, schema: &Schema) -> Result<IndexKey> {
    let id = |name: &String| schema.field(name).map(|(id, _)| id);
    Ok(match operand {
        Operand::Column(name) => IndexKey::Column(id(name)?),
        Operand::Field(parent, name) => {
            IndexKey::Field(stored(parent, schema)?.into(), name.clone())
        }
        Operand::Point(x, y) => {
            IndexKey::Point(stored(x, schema)?.into(), stored(y, schema)?.into())
        }
        Operand::Computed(formula, _) if formula.columns.is_empty() => {
            return Err(Error::invalid(format!("the key {formula} reads no column")));
        }
        Operand::Computed(Formula { text, columns, data_type, semantics, .. }, _) => {
            IndexKey::Computed(StoredExpression {
                text: text.clone(),
                inputs: columns.iter().map(id).collect::<Result<_>>()?,
                data_type: data_type.clone(),
                semantics: *semantics,
            })
        }
        other => return Err(Error::unsupported(format!("an index on {other}"))),
    })
}

fn check_type(method: &dyn Method, key: &Field) -> Result<()> {
    if method.accepts(key) {
        return Ok(());
    }
    let fitting: Vec<&str> =
        methods().iter().filter(|other| other.accepts(key)).map(|other| other.name()).collect();
    let advice = if fitting.is_empty() {
        "no method can".to_owned()
    } else {
        format!("use {}", fitting.join(" or "))
    };
    Err(Error::invalid(format!(
        "{} cannot index column '{}' of type {}; {advice}",
        method.name(),
        key.name(),
        key.data_type()
    )))
}
