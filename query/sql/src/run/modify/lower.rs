//! Rewrites `UPDATE`, `DELETE` and `MERGE` as queries that return the rows to change.

use datafusion::arrow::datatypes::Schema;
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast::*;
use fragmenta::{Error, ROW_ID, Result};
use fragmenta_semantics::syntax::is_volatile;

use super::assignments::{assigned, path_of};
use super::effects::{Effect, Layout};
use super::returned::is_merge_action;
use super::unmatched::qualify_with_source;
use crate::planning::qualifier;
use crate::syntax::{expression, ident, is_default, is_default_values, normalized, select};

/// A query that returns the rows to change, and the meaning of its columns.
pub(super) struct Lowered {
    pub(super) query: DataFusionStatement,
    pub(super) layout: Layout,
}

/// A condition, the effect on the rows that meet it, and that effect's values.
type Branch = (Expr, Effect, Vec<Expr>);

/// Rewrites `statement` as one query, or as two for some `MERGE`s. `target` replaces the statement's target table, and
/// exposes its row ids. Each query also returns `extras`.
pub(super) fn lower(
    statement: Statement,
    target: TableFactor,
    schema: &Schema,
    extras: &[Expr],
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
            let branches = vec![(always, Effect::Delete, Vec::new())];
            let from = with_target(using.unwrap_or_default());
            let mut lowered = query(&row_id, branches, Vec::new(), extras, from, selection);
            lowered.layout.allows_repeats = true;
            vec![lowered]
        }
        Statement::Update(Update { assignments, from, selection, .. }) => {
            let others = from.map_or_else(
                Vec::new,
                |(UpdateTableFromKind::BeforeSet(from) | UpdateTableFromKind::AfterSet(from))| from,
            );
            let (effect, values) = assigned(assignments, &target_name, schema)?;
            let branches = vec![(always, effect, values)];
            vec![query(&row_id, branches, Vec::new(), extras, with_target(others), selection)]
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
            // A row without a source row has NULL in the source's columns.
            let or_null = |extra: &Expr| match is_merge_action(extra) {
                true => extra.clone(),
                false => Expr::value(Value::Null),
            };
            let nulls: Vec<Expr> = extras.iter().map(or_null).collect();
            let parts = [
                (
                    by_source,
                    keys(&on, &target_name),
                    extras,
                    join(&source, &target, JoinOperator::LeftOuter),
                ),
                (
                    by_absence,
                    Vec::new(),
                    &nulls[..],
                    join(&target, &source, JoinOperator::LeftAnti),
                ),
            ];
            parts
                .into_iter()
                .filter(|(branches, ..)| !branches.is_empty())
                .map(|(branches, keys, extras, from)| {
                    query(&row_id, branches, keys, extras, from, None)
                })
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
    extras: &[Expr],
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
    let effects: Vec<Effect> = branches.into_iter().map(|(_, effect, _)| effect).collect();
    columns.extend(extras.iter().map(|extra| match is_merge_action(extra) {
        true => {
            let name = |(number, effect): (usize, &Effect)| {
                format!(" WHEN {number} THEN '{}'", effect.name())
            };
            let whens: String = effects.iter().enumerate().map(name).collect();
            expression(&format!("CASE $0{whens} END"), &[&chosen])
        }
        false => extra.clone(),
    }));
    let layout = Layout { effects, keys, allows_repeats: false };
    Lowered { query: select(columns, from, filter), layout }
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
            MergeUpdateKind::Wildcard => {
                (Effect::Update { columns: all.clone(), defaults: Vec::new() }, from_source()?)
            }
            MergeUpdateKind::Set(assignments) => assigned(assignments, target, schema)?,
        },
        MergeAction::Insert(MergeInsertExpr {
            kind: MergeInsertKind::Values(Values { mut rows, .. }),
            columns,
            insert_predicate: None,
            ..
        }) if rows.len() == 1 => {
            let values = rows.remove(0).content;
            if is_default_values(&values) {
                return Ok((Effect::Insert(Vec::new()), Vec::new()));
            }
            let column = |name: &ObjectName| match &path_of(name, target, schema)?[..] {
                [column] => Ok(column.clone()),
                _ => Err(Error::unsupported(format!("inserting into the field {name}"))),
            };
            let columns: Vec<String> = if columns.is_empty() {
                all.clone()
            } else {
                columns.iter().map(column).collect::<Result<_>>()?
            };
            if columns.len() != values.len() {
                return Err(Error::invalid(format!(
                    "the MERGE inserts {} values into {} columns",
                    values.len(),
                    columns.len()
                )));
            }
            for (position, name) in columns.iter().enumerate() {
                if columns[..position].contains(name) {
                    return Err(Error::invalid(format!("column '{name}' is given twice")));
                }
            }
            // An unknown column is kept, so that it is reported.
            let is_given =
                |(name, value): &(String, Expr)| !is_default(value) || !all.contains(name);
            let or_null = |value| if is_default(&value) { Expr::value(Value::Null) } else { value };
            let given = columns.into_iter().zip(values).filter(is_given);
            let (columns, values) = given.map(|(name, value)| (name, or_null(value))).unzip();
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
