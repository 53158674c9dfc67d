//! Checks the clauses of `INSERT`, `UPDATE`, `DELETE` and `MERGE`.

use datafusion::sql::sqlparser::ast::*;

use super::{ALLOWED, Verdict, queries, refuse, refuse_any, tables};

pub(super) fn insert(insert: &Insert) -> Verdict {
    let Insert {
        insert_token: _,
        optimizer_hints: _,
        or,
        ignore,
        into: _,
        table,
        table_alias: _,
        columns,
        overwrite,
        source: _,
        assignments,
        partitioned: _,
        after_columns,
        has_table_keyword: _,
        on,
        returning,
        output,
        replace_into,
        priority,
        insert_alias,
        settings,
        format_clause,
        multi_table_insert_type,
        multi_table_into_clauses,
        multi_table_when_clauses,
        multi_table_else_clause,
    } = insert;
    let has_many_tables = multi_table_insert_type.is_some()
        || !multi_table_into_clauses.is_empty()
        || !multi_table_when_clauses.is_empty()
        || multi_table_else_clause.is_some();
    let actions = [or.is_some(), *replace_into, on.is_some()].into_iter().filter(|is| *is).count();
    refuse_any(
        "an overwrite",
        [
            (*overwrite && actions > 0, "an action on a conflict"),
            (*overwrite && returning.is_some(), "RETURNING"),
        ],
    )?;
    match on {
        None => {}
        Some(OnInsert::OnConflict(OnConflict {
            conflict_target:
                None | Some(ConflictTarget::Columns(_) | ConflictTarget::OnConstraint(_)),
            action,
        })) => match action {
            OnConflictAction::DoNothing => {}
            OnConflictAction::DoUpdate(DoUpdate { assignments, selection: _ }) => {
                assignments.iter().try_for_each(assignment)?
            }
        },
        Some(_) => return refuse("ON DUPLICATE KEY in an INSERT"),
    }
    returning.iter().flatten().try_for_each(queries::select_item)?;
    refuse_any(
        "an INSERT",
        [
            (
                !matches!(or, None | Some(SqliteOnConflict::Replace | SqliteOnConflict::Ignore)),
                "OR ABORT, OR FAIL or OR ROLLBACK",
            ),
            (*ignore, "IGNORE without OR"),
            (actions > 1, "more than one action on a conflict"),
            (!matches!(table, TableObject::TableName(_)), "a target that is not a table"),
            (insert_alias.is_some(), "an alias for the new rows"),
            (columns.iter().any(|column| column.0.len() > 1), "a column's name with a dot"),
            (!assignments.is_empty(), "SET"),
            (!after_columns.is_empty(), "a second list of columns"),
            (output.is_some(), "OUTPUT"),
            (priority.is_some(), "a priority"),
            (settings.is_some(), "SETTINGS"),
            (format_clause.is_some(), "FORMAT"),
            (has_many_tables, "more than one table"),
        ],
    )
}

pub(super) fn update(update: &Update) -> Verdict {
    let Update {
        update_token: _,
        optimizer_hints: _,
        table,
        assignments,
        from,
        selection: _,
        returning,
        output,
        or,
        order_by,
        limit,
    } = update;
    let TableWithJoins { relation, joins } = table;
    refuse_any(
        "an UPDATE",
        [
            (!joins.is_empty(), "a join as the target"),
            (output.is_some(), "OUTPUT"),
            (or.is_some(), "an action on a conflict"),
            (!order_by.is_empty() || limit.is_some(), "ORDER BY or LIMIT"),
        ],
    )?;
    assignments.iter().try_for_each(assignment)?;
    returning.iter().flatten().try_for_each(queries::select_item)?;
    if let Some(UpdateTableFromKind::BeforeSet(from) | UpdateTableFromKind::AfterSet(from)) = from {
        from.iter().try_for_each(tables::with_joins)?;
    }
    tables::target("an UPDATE", relation)
}

fn assignment(Assignment { target, value }: &Assignment) -> Verdict {
    match (target, value) {
        (AssignmentTarget::ColumnName(_), _) => ALLOWED,
        (AssignmentTarget::Tuple(columns), Expr::Tuple(values))
            if columns.len() == values.len() =>
        {
            ALLOWED
        }
        (AssignmentTarget::Tuple(_), _) => {
            refuse(format_args!("assigning anything but one value per column to {target}"))
        }
    }
}

pub(super) fn delete(delete: &Delete) -> Verdict {
    let Delete {
        delete_token: _,
        optimizer_hints: _,
        tables: named,
        from,
        using,
        selection: _,
        returning,
        output,
        order_by,
        limit,
    } = delete;
    let (FromTable::WithFromKeyword(from) | FromTable::WithoutKeyword(from)) = from;
    refuse_any(
        "a DELETE",
        [
            (
                !named.is_empty() || from.len() != 1 || !from[0].joins.is_empty(),
                "a join or several tables as the target",
            ),
            (output.is_some(), "OUTPUT"),
            (!order_by.is_empty() || limit.is_some(), "ORDER BY or LIMIT"),
        ],
    )?;
    returning.iter().flatten().try_for_each(queries::select_item)?;
    using.iter().flatten().try_for_each(tables::with_joins)?;
    tables::target("a DELETE", &from[0].relation)
}

pub(super) fn merge(merge: &Merge) -> Verdict {
    let Merge {
        merge_token: _,
        optimizer_hints: _,
        into: _,
        table,
        source: _,
        on: _,
        clauses,
        output,
    } = merge;
    match output {
        None => {}
        Some(OutputClause::Returning { returning_token: _, select_items }) => {
            select_items.iter().try_for_each(queries::select_item)?
        }
        Some(_) => return refuse("OUTPUT in a MERGE"),
    }
    for MergeClause { when_token: _, clause_kind: _, predicate: _, action } in clauses {
        match action {
            MergeAction::Delete { delete_token: _ }
            | MergeAction::DoNothing { do_token: _, nothing_token: _ } => {}
            MergeAction::Update(MergeUpdateExpr {
                update_token: _,
                kind,
                update_predicate: None,
                delete_predicate: None,
            }) => match kind {
                MergeUpdateKind::Set(assignments) => assignments.iter().try_for_each(assignment)?,
                MergeUpdateKind::Wildcard => {}
            },
            MergeAction::Insert(MergeInsertExpr {
                insert_token: _,
                columns,
                kind_token: _,
                kind,
                insert_predicate: None,
            }) if match kind {
                MergeInsertKind::Values(Values { explicit_row: _, value_keyword: _, rows }) => {
                    rows.len() == 1
                }
                MergeInsertKind::Row | MergeInsertKind::Wildcard => columns.is_empty(),
            } => {}
            other => return refuse(format_args!("{other} in a MERGE")),
        }
    }
    tables::target("a MERGE", table)
}
