//! Turns the assignments of a `SET` clause into one new value for each changed column.

use datafusion::arrow::datatypes::{DataType, Fields, Schema};
use datafusion::sql::sqlparser::ast::{
    Assignment, AssignmentTarget, Expr, Ident, ObjectName, ObjectNamePart, Value,
};
use fragmenta::{Error, Result};
use fragmenta_semantics::syntax::call;

use super::effects::Effect;
use crate::syntax::{ident, is_default, normalized};

/// A value for a column, or for a field within it.
struct Change {
    path: Vec<String>,
    value: Expr,
}

/// Returns the update that `assignments` make, and the new values of its columns. `table` is the name that qualifies the
/// target's columns.
pub(super) fn assigned(
    assignments: Vec<Assignment>,
    table: &Ident,
    schema: &Schema,
) -> Result<(Effect, Vec<Expr>)> {
    let mut changes = Vec::new();
    for Assignment { target, value } in assignments {
        let (names, values) = match (target, value) {
            (AssignmentTarget::Tuple(names), Expr::Tuple(values)) => (names, values),
            (AssignmentTarget::ColumnName(name), value) => (vec![name], vec![value]),
            (tuple, _) => return Err(Error::unsupported(format!("assigning to {tuple}"))),
        };
        for (name, value) in names.iter().zip(values) {
            let path = path_of(name, table, schema)?;
            // Only a whole column can have a default.
            let is_null = path.len() > 1 && is_default(&value);
            changes.push(Change {
                path,
                value: if is_null { Expr::value(Value::Null) } else { value },
            });
        }
    }
    let mut columns: Vec<String> = Vec::new();
    for change in &changes {
        columns.extend((!columns.contains(&change.path[0])).then(|| change.path[0].clone()));
    }
    let value = |name: &String| {
        let old = Expr::CompoundIdentifier(vec![table.clone(), ident(name)]);
        let within: Vec<&Change> =
            changes.iter().filter(|change| change.path[0] == *name).collect();
        new_value(old, fields_of(schema.fields(), name), &within, 1)
    };
    let values = columns.iter().map(value).collect::<Result<Vec<Expr>>>()?;
    let (defaults, given): (Vec<_>, Vec<_>) =
        columns.into_iter().zip(values).partition(|(_, value)| is_default(value));
    let defaults = defaults.into_iter().map(|(column, _)| column).collect();
    let (columns, values) = given.into_iter().unzip();
    Ok((Effect::Update { columns, defaults }, values))
}

/// Splits `name` into a column and the nested fields after it. A leading table name is removed.
pub(super) fn path_of(name: &ObjectName, table: &Ident, schema: &Schema) -> Result<Vec<String>> {
    let mut path: Vec<String> =
        name.0.iter().filter_map(ObjectNamePart::as_ident).map(normalized).collect();
    let starts_with_a_field = |path: &[String]| {
        path.len() > 1
            && fields_of(schema.fields(), &path[0])
                .is_some_and(|fields| fields.find(&path[1]).is_some())
    };
    if path.len() > 1 && !starts_with_a_field(&path) && path[0] == normalized(table) {
        path.remove(0);
    }
    let mut fields = Some(schema.fields());
    for pair in path.windows(2) {
        fields = fields.and_then(|fields| fields_of(fields, &pair[0]));
        if fields.is_none_or(|fields| fields.find(&pair[1]).is_none()) {
            return Err(Error::invalid(format!(
                "{name} is neither a column of {} nor a field of one",
                table.value
            )));
        }
    }
    Ok(path)
}

fn fields_of<'a>(fields: &'a Fields, name: &str) -> Option<&'a Fields> {
    if let DataType::Struct(inner) = fields.find(name)?.1.data_type() { Some(inner) } else { None }
}

/// Builds the expression for `old` with `changes` applied. The first `depth` parts of every change's path lead to
/// `old`.
fn new_value(
    old: Expr,
    fields: Option<&Fields>,
    changes: &[&Change],
    depth: usize,
) -> Result<Expr> {
    match (changes, changes.iter().find(|change| change.path.len() == depth)) {
        ([], _) => return Ok(old),
        ([only], Some(_)) => return Ok(only.value.clone()),
        (_, Some(whole)) => {
            return Err(Error::invalid(format!(
                "column '{}' is given twice",
                whole.path.join(".")
            )));
        }
        (_, None) => {}
    }
    let mut arguments = Vec::new();
    for field in fields.into_iter().flatten() {
        let name = Expr::value(Value::SingleQuotedString(field.name().clone()));
        let within: Vec<&Change> =
            changes.iter().copied().filter(|change| change.path[depth] == *field.name()).collect();
        let inner = fields.and_then(|fields| fields_of(fields, field.name()));
        arguments.extend([
            name.clone(),
            new_value(call("get_field", [old.clone(), name]), inner, &within, depth + 1)?,
        ]);
    }
    Ok(call("named_struct", arguments))
}
