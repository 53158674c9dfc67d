//! Rewrites `UPDATE`, `DELETE` and `MERGE` as queries that return the rows to change.

use datafusion::arrow::datatypes::Schema;
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast::*;
use fragmenta::{Error, ROW_ID, Result};
use fragmenta_semantics::syntax::is_volatile;

use super::assignments::{assigned, or_null, path_of};
use super::unmatched::qualify_with_source;
use crate::planning::qualifier;
use crate::syntax::{expression, ident, normalized, select};

/// What a statement does to one row. An update or an insert lists the columns that get values.
pub(super) enum Effect {
    Nothing,
    Delete,
    Update(Vec<String>),
    Insert(Vec<String>),
}

impl Effect {
    pub(super) fn columns(&self) -> &[String] {
        match self {
            Self::Update(columns) | Self::Insert(columns) => columns,
            Self::Nothing | Self::Delete => &[],
        }
    }
}

/// A query that returns the rows to change. Its columns are the target's row id, the index of the row's effect in
/// `effects`, the values of every effect, and the source's values for `keys`.
pub(super) struct Lowered {
    pub(super) query: DataFusionStatement,
    pub(super) effects: Vec<Effect>,
    /// The target's columns that the `ON` condition equates with columns of the source.
    pub(super) keys: Vec<String>,
    /// Whether the query may return a target row more than once, as in `DELETE … USING`.
    pub(super) allows_repeats: bool,
}

/// A condition, the effect on the rows that meet it, and that effect's values.
type Branch = (Expr, Effect, Vec<Expr>);

/// Returns the name of the operation, and the table that it changes.
pub(super) fn target(statement: &Statement) -> Result<(&'static str, &TableFactor)> {
    match statement {
        Statement::Update(update) => Ok(("update", &update.table.relation)),
        Statement::Delete(Delete {
            from: FromTable::WithFromKeyword(from) | FromTable::WithoutKeyword(from),
            ..
        }) => Ok(("delete", &from[0].relation)),
        Statement::Merge(merge) => Ok(("merge", &merge.table)),
        other => Err(Error::unsupported(other)),
    }
}

/// Rewrites `statement` as one query, or as two for some `MERGE`s. `target` replaces the statement's target table, and
/// exposes its row ids.
pub(super) fn lower(
    statement: Statement,
    target: TableFactor,
    schema: &Schema,
) -> Result<Vec<Lowered>> {
    let target_name = qualifier(&target).unwrap_or_else(|| ident(""));
    let always = expression("true", &[]);
    let row_id = Expr::CompoundIdentifier(vec![target_name.clone(), ident(ROW_ID)]);
    let with_target = |others: Vec<TableWithJoins>| {
        std::iter::once(TableWithJoins { relation: target.clone(), joins: Vec::new() })
            .chain(others)
            .collect()
    };
    Ok(match statement {
        Statement::Delete(Delete { using, selection, .. }) => {
            vec![Lowered {
                allows_repeats: true,
                ..query(
                    &row_id,
                    vec![(always, Effect::Delete, Vec::new())],
                    Vec::new(),
                    with_target(using.unwrap_or_default()),
                    selection,
                )
            }]
        }
        Statement::Update(Update { assignments, from, selection, .. }) => {
            let others = from.map_or_else(
                Vec::new,
                |(UpdateTableFromKind::BeforeSet(from) | UpdateTableFromKind::AfterSet(from))| from,
            );
            let (columns, values) = assigned(assignments, &target_name, schema)?;
            vec![query(
                &row_id,
                vec![(always, Effect::Update(columns), values)],
                Vec::new(),
                with_target(others),
                selection,
            )]
        }
        Statement::Merge(Merge { source, on, clauses, .. }) => {
            // Volatile functions are refused where they would be evaluated twice. Each value column re-evaluates the
            // `WHEN` conditions, and `NOT MATCHED BY SOURCE` repeats the join in a second query.
            let reads_twice = clauses
                .iter()
                .any(|clause| clause.clause_kind == MergeClauseKind::NotMatchedBySource)
                && clauses
                    .iter()
                    .any(|clause| clause.clause_kind != MergeClauseKind::NotMatchedBySource);
            if clauses.iter().any(|clause| is_volatile(&clause.predicate)) {
                return Err(Error::unsupported(
                    "a volatile function in the condition of a WHEN clause",
                ));
            }
            if reads_twice && (is_volatile(&source) || is_volatile(&on)) {
                return Err(Error::unsupported(
                    "a random source or condition in a MERGE that also has NOT MATCHED BY SOURCE",
                ));
            }
            let mut by_source = Vec::new();
            let mut by_absence = Vec::new();
            for MergeClause { clause_kind, mut predicate, mut action, .. } in clauses {
                if matches!(
                    clause_kind,
                    MergeClauseKind::NotMatched | MergeClauseKind::NotMatchedByTarget
                ) {
                    qualify_with_source(&mut predicate, qualifier(&source), &target_name, schema)?;
                    qualify_with_source(&mut action, qualifier(&source), &target_name, schema)?;
                }
                let (branches, test) = match clause_kind {
                    MergeClauseKind::Matched => (&mut by_source, "$0 IS NOT NULL AND $1"),
                    MergeClauseKind::NotMatched | MergeClauseKind::NotMatchedByTarget => {
                        (&mut by_source, "$0 IS NULL AND $1")
                    }
                    MergeClauseKind::NotMatchedBySource => (&mut by_absence, "$1"),
                };
                let (effect, values) = effect_of(action, &source, &target_name, schema)?;
                branches.push((
                    expression(test, &[&row_id, predicate.as_ref().unwrap_or(&always)]),
                    effect,
                    values,
                ));
            }
            let join = |left: &TableFactor,
                        right: &TableFactor,
                        kind: fn(JoinConstraint) -> JoinOperator| {
                let join = Join {
                    relation: right.clone(),
                    global: false,
                    join_operator: kind(JoinConstraint::On(*on.clone())),
                };
                vec![TableWithJoins { relation: left.clone(), joins: vec![join] }]
            };
            let parts = [
                (
                    by_source,
                    keys(&on, &target_name),
                    join(&source, &target, JoinOperator::LeftOuter),
                ),
                (by_absence, Vec::new(), join(&target, &source, JoinOperator::LeftAnti)),
            ];
            parts
                .into_iter()
                .filter(|(branches, ..)| !branches.is_empty())
                .map(|(branches, keys, from)| query(&row_id, branches, keys, from, None))
                .collect()
        }
        _ => Vec::new(),
    })
}

/// Builds the query for `branches`. A row gets the effect of the first branch that it matches, and no other branch's
/// values are computed for it.
fn query(
    row_id: &Expr,
    branches: Vec<Branch>,
    keys: Vec<(String, Expr)>,
    from: Vec<TableWithJoins>,
    filter: Option<Expr>,
) -> Lowered {
    let whens: String =
        (0..branches.len()).map(|number| format!(" WHEN ${number} THEN {number}")).collect();
    let chosen = expression(
        &format!("CASE{whens} ELSE -1 END"),
        &branches.iter().map(|(test, ..)| test).collect::<Vec<&Expr>>(),
    );
    let mut columns = vec![row_id.clone(), chosen.clone()];
    for (number, (_, _, values)) in branches.iter().enumerate() {
        columns.extend(values.iter().map(|value| {
            expression(&format!("CASE WHEN $0 = {number} THEN $1 END"), &[&chosen, value])
        }));
    }
    let (keys, key_values): (Vec<String>, Vec<Expr>) = keys.into_iter().unzip();
    columns.extend(key_values);
    Lowered {
        query: select(columns, from, filter),
        effects: branches.into_iter().map(|(_, effect, _)| effect).collect(),
        keys,
        allows_repeats: false,
    }
}

fn effect_of(
    action: MergeAction,
    source: &TableFactor,
    target: &Ident,
    schema: &Schema,
) -> Result<(Effect, Vec<Expr>)> {
    let all: Vec<String> = schema.fields().iter().map(|field| field.name().clone()).collect();
    let from_source = || {
        let source = qualifier(source)
            .ok_or_else(|| Error::invalid("* in a MERGE needs a name for the source"))?;
        Ok::<Vec<Expr>, Error>(
            all.iter()
                .map(|name| Expr::CompoundIdentifier(vec![source.clone(), ident(name)]))
                .collect(),
        )
    };
    Ok(match action {
        MergeAction::DoNothing { .. } => (Effect::Nothing, Vec::new()),
        MergeAction::Delete { .. } => (Effect::Delete, Vec::new()),
        MergeAction::Update(MergeUpdateExpr {
            kind,
            update_predicate: None,
            delete_predicate: None,
            ..
        }) => match kind {
            MergeUpdateKind::Wildcard => (Effect::Update(all.clone()), from_source()?),
            MergeUpdateKind::Set(assignments) => assigned(assignments, target, schema)
                .map(|(columns, values)| (Effect::Update(columns), values))?,
        },
        MergeAction::Insert(MergeInsertExpr {
            kind: MergeInsertKind::Values(Values { mut rows, .. }),
            columns,
            insert_predicate: None,
            ..
        }) if rows.len() == 1 => {
            let column = |name: &ObjectName| match &path_of(name, target, schema)?[..] {
                [column] => Ok(column.clone()),
                _ => Err(Error::unsupported(format!("inserting into the field {name}"))),
            };
            let columns = if columns.is_empty() {
                all
            } else {
                columns.iter().map(column).collect::<Result<_>>()?
            };
            let values: Vec<Expr> = rows.remove(0).content.into_iter().map(or_null).collect();
            if columns.len() != values.len() {
                return Err(Error::invalid(format!(
                    "the MERGE inserts {} values into {} columns",
                    values.len(),
                    columns.len()
                )));
            }
            (Effect::Insert(columns), values)
        }
        MergeAction::Insert(MergeInsertExpr {
            kind: MergeInsertKind::Wildcard | MergeInsertKind::Row,
            insert_predicate: None,
            ..
        }) => (Effect::Insert(all.clone()), from_source()?),
        other => return Err(Error::unsupported(format!("{other} in a MERGE"))),
    })
}

/// Returns each equality `target.column = source.column` that `on` requires.
fn keys(on: &Expr, target: &Ident) -> Vec<(String, Expr)> {
    let side = |expr: &Expr| match expr {
        Expr::CompoundIdentifier(parts) if parts.len() == 2 => {
            Some((normalized(&parts[0]) == normalized(target), normalized(&parts[1])))
        }
        _ => None,
    };
    match on {
        Expr::Nested(inner) => keys(inner, target),
        Expr::BinaryOp { left, op: BinaryOperator::And, right } => {
            [keys(left, target), keys(right, target)].concat()
        }
        Expr::BinaryOp { left, op: BinaryOperator::Eq, right } => match (side(left), side(right)) {
            (Some((true, name)), Some((false, _))) => vec![(name, *right.clone())],
            (Some((false, _)), Some((true, name))) => vec![(name, *left.clone())],
            _ => Vec::new(),
        },
        _ => Vec::new(),
    }
}
