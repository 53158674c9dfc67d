//! Converts the constraints that a statement declares to the engine's, and refuses every clause that would not be obeyed.

use datafusion::arrow::datatypes::Schema;
use datafusion::sql::sqlparser::ast::{
    CheckConstraint, ColumnOption, ConstraintCharacteristics, DeferrableInitial, Expr,
    ForeignKeyConstraint, Ident, IndexColumn, NullsDistinctOption, OrderByExpr,
    PrimaryKeyConstraint, TableConstraint, UniqueConstraint,
};
use fragmenta::{Constraint, Error, Result, Rule};
use fragmenta_provider::formula;

use crate::syntax::normalized;

/// Returns the table constraint that means the same as `option` on `column`, or `None` if it is no constraint.
pub(super) fn of_column(
    column: &Ident,
    name: Option<Ident>,
    option: ColumnOption,
) -> Option<TableConstraint> {
    let columns = vec![IndexColumn::from(column.clone())];
    Some(match option {
        ColumnOption::PrimaryKey(key) => PrimaryKeyConstraint { name, columns, ..key }.into(),
        ColumnOption::Unique(key) => UniqueConstraint { name, columns, ..key }.into(),
        ColumnOption::Check(check) => CheckConstraint { name, ..check }.into(),
        ColumnOption::ForeignKey(key) => {
            ForeignKeyConstraint { name, columns: vec![column.clone()], ..key }.into()
        }
        _ => return None,
    })
}

/// Converts a constraint of a table that has the columns `schema`.
pub(super) fn convert(written: &TableConstraint, schema: &Schema) -> Result<Constraint> {
    let (name, rule, is_enforced) = match written {
        TableConstraint::PrimaryKey(PrimaryKeyConstraint {
            name,
            index_name: None,
            index_type: None,
            columns,
            include,
            index_options,
            characteristics,
        }) if include.is_empty() && index_options.is_empty() => {
            (name, Rule::PrimaryKey(key_columns(columns)?), is_enforced(characteristics)?)
        }
        TableConstraint::Unique(UniqueConstraint {
            name,
            index_name: None,
            index_type_display: _,
            index_type: None,
            columns,
            include,
            index_options,
            characteristics,
            nulls_distinct: NullsDistinctOption::None | NullsDistinctOption::Distinct,
        }) if include.is_empty() && index_options.is_empty() => {
            (name, Rule::Unique(key_columns(columns)?), is_enforced(characteristics)?)
        }
        TableConstraint::Check(CheckConstraint { name, expr, no_inherit: false, enforced }) => {
            let (condition, _) = formula::store((**expr).clone(), schema)?;
            (name, Rule::Check(condition), enforced.unwrap_or(true))
        }
        TableConstraint::ForeignKey(key @ ForeignKeyConstraint { index_name: None, .. }) => {
            (&key.name, foreign_key(key)?, is_enforced(&key.characteristics)?)
        }
        other => return Err(Error::unsupported(format!("the clause {other}"))),
    };
    let mut constraint =
        Constraint::new(rule).named(&name.as_ref().map(normalized).unwrap_or_default());
    constraint.is_enforced = is_enforced;
    Ok(constraint)
}

/// A key's btree can be read in any order, so `ASC`, `DESC` and `NULLS FIRST` change nothing.
fn key_columns(columns: &[IndexColumn]) -> Result<Vec<String>> {
    let name = |key: &IndexColumn| match key {
        IndexColumn {
            column: OrderByExpr { expr: Expr::Identifier(name), options: _, with_fill: None },
            operator_class: None,
        } => Ok(normalized(name)),
        other => Err(Error::invalid(format!(
            "a key lists columns, and {other} is not one; CREATE UNIQUE INDEX takes expressions"
        ))),
    };
    columns.iter().map(name).collect()
}

fn is_enforced(characteristics: &Option<ConstraintCharacteristics>) -> Result<bool> {
    let ConstraintCharacteristics { deferrable, initially, enforced } =
        characteristics.unwrap_or_default();
    if deferrable == Some(true) || initially == Some(DeferrableInitial::Deferred) {
        return Err(Error::unsupported("a DEFERRABLE constraint"));
    }
    Ok(enforced.unwrap_or(true))
}

fn foreign_key(key: &ForeignKeyConstraint) -> Result<Rule> {
    let ForeignKeyConstraint {
        columns,
        foreign_table,
        referred_columns,
        match_kind,
        on_delete,
        on_update,
        ..
    } = key;
    let mut target = foreign_table.to_string();
    if !referred_columns.is_empty() {
        if referred_columns.len() != columns.len() {
            return Err(Error::invalid(format!("{key} must have as many columns on each side")));
        }
        target += &format!(
            " ({})",
            Vec::from_iter(referred_columns.iter().map(Ident::to_string)).join(", ")
        );
    }
    target.extend(match_kind.iter().map(|kind| format!(" {kind}")));
    target.extend(on_delete.iter().map(|action| format!(" ON DELETE {action}")));
    target.extend(on_update.iter().map(|action| format!(" ON UPDATE {action}")));
    Ok(Rule::ForeignKey(columns.iter().map(normalized).collect(), target))
}
