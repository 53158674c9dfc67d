//! Checks the clauses of each kind of statement.

use datafusion::sql::sqlparser::ast::*;

use super::{ALLOWED, Verdict, expressions, refuse, refuse_any, tables};

pub(super) fn statement(statement: &Statement) -> Verdict {
    match statement {
        Statement::Insert(statement) => insert(statement),
        Statement::Update(statement) => update(statement),
        Statement::Delete(statement) => delete(statement),
        Statement::Merge(statement) => merge(statement),
        Statement::CreateTable(statement) => create_table(statement),
        Statement::Query(_)
        | Statement::Set(Set::SingleAssignment {
            scope: None,
            hivevar: false,
            variable: _,
            values: _,
        })
        | Statement::ShowVariable { variable: _ }
        | Statement::ShowFunctions { filter: _ }
        | Statement::ShowColumns {
            extended: _,
            full: _,
            show_options:
                ShowStatementOptions {
                    show_in: _,
                    starts_with: None,
                    limit: None,
                    limit_from: None,
                    filter_position: None,
                },
        }
        | Statement::ExplainTable {
            describe_alias: _,
            hive_format: None,
            has_table_keyword: _,
            table_name: _,
        }
        | Statement::Explain {
            describe_alias: _,
            analyze: false,
            verbose: false,
            query_plan: false,
            estimate: false,
            statement: _,
            format: None,
            options: None,
        } => ALLOWED,
        other => {
            let text = other.to_string();
            refuse(format_args!(
                "the statement {}",
                text.split(' ').take(4).collect::<Vec<&str>>().join(" ")
            ))
        }
    }
}

fn insert(insert: &Insert) -> Verdict {
    let Insert {
        insert_token: _,
        optimizer_hints: _,
        or,
        ignore,
        into: _,
        table,
        table_alias,
        columns,
        overwrite: _,
        source,
        assignments,
        partitioned,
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
    refuse_any(
        "an INSERT",
        [
            (
                or.is_some() || *ignore || *replace_into,
                "REPLACE, IGNORE or another action on a conflict",
            ),
            (!matches!(table, TableObject::TableName(_)), "a target that is not a table"),
            (table_alias.is_some() || insert_alias.is_some(), "an alias"),
            (columns.iter().any(|column| column.0.len() > 1), "a column's name with a dot"),
            (!assignments.is_empty(), "SET"),
            (partitioned.is_some() || !after_columns.is_empty(), "PARTITION"),
            (on.is_some(), "ON CONFLICT or ON DUPLICATE KEY"),
            (returning.is_some() || output.is_some(), "RETURNING or OUTPUT"),
            (priority.is_some(), "a priority"),
            (settings.is_some(), "SETTINGS"),
            (format_clause.is_some(), "FORMAT"),
            (has_many_tables, "more than one table"),
            (source.is_none(), "DEFAULT VALUES"),
        ],
    )
}

fn update(update: &Update) -> Verdict {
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
            (returning.is_some() || output.is_some(), "RETURNING or OUTPUT"),
            (or.is_some(), "an action on a conflict"),
            (!order_by.is_empty() || limit.is_some(), "ORDER BY or LIMIT"),
        ],
    )?;
    assignments.iter().try_for_each(assignment)?;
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

fn delete(delete: &Delete) -> Verdict {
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
            (returning.is_some() || output.is_some(), "RETURNING or OUTPUT"),
            (!order_by.is_empty() || limit.is_some(), "ORDER BY or LIMIT"),
        ],
    )?;
    using.iter().flatten().try_for_each(tables::with_joins)?;
    tables::target("a DELETE", &from[0].relation)
}

fn merge(merge: &Merge) -> Verdict {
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
    refuse_any("a MERGE", [(output.is_some(), "RETURNING or OUTPUT")])?;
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

fn create_table(table: &CreateTable) -> Verdict {
    let CreateTable {
        or_replace,
        if_not_exists,
        name: _,
        columns,
        constraints,
        hive_distribution,
        table_options,
        query: _,
        temporary,
        unlogged,
        external,
        dynamic,
        global,
        transient,
        volatile,
        iceberg,
        snapshot,
        multiset,
        hive_formats,
        file_format,
        location,
        like,
        clone,
        version,
        comment,
        on_commit,
        primary_key,
        order_by,
        partition_by,
        cluster_by,
        clustered_by,
        inherits,
        partition_of,
        for_values,
        with_data,
        // The options of other vendors, which are refused together.
        without_rowid: false,
        on_cluster: None,
        strict: false,
        copy_grants: false,
        enable_schema_evolution: None,
        change_tracking: None,
        data_retention_time_in_days: None,
        max_data_extension_time_in_days: None,
        default_ddl_collation: None,
        with_aggregation_policy: None,
        with_row_access_policy: None,
        with_storage_lifecycle_policy: None,
        with_tags: None,
        external_volume: None,
        with_connection: None,
        base_location: None,
        catalog: None,
        catalog_sync: None,
        storage_serialization_policy: None,
        target_lag: None,
        warehouse: None,
        refresh_mode: None,
        initialize: None,
        require_user: false,
        diststyle: None,
        distkey: None,
        sortkey: None,
        backup: None,
        fallback: None,
    } = table
    else {
        return refuse(format_args!("an option of {table}"));
    };
    let has_kind = [unlogged, external, dynamic, transient, volatile, iceberg, snapshot]
        .contains(&&true)
        || global.is_some()
        || multiset.is_some();
    refuse_any(
        "CREATE TABLE",
        [
            (*or_replace && *if_not_exists, "OR REPLACE together with IF NOT EXISTS"),
            (*temporary || on_commit.is_some(), "TEMPORARY"),
            (has_kind, "a word between CREATE and TABLE"),
            (
                hive_formats.as_ref().is_some_and(|formats| *formats != HiveFormat::default())
                    || file_format.is_some()
                    || location.is_some(),
                "a file format or a location",
            ),
            (like.is_some() || clone.is_some() || version.is_some(), "LIKE or CLONE"),
            (comment.is_some(), "COMMENT"),
            (primary_key.is_some(), "PRIMARY KEY"),
            (
                order_by.is_some() || cluster_by.is_some() || clustered_by.is_some(),
                "ORDER BY or CLUSTER BY",
            ),
            (partition_by.is_some(), "PARTITION BY, which is spelled PARTITIONED BY (column, …),"),
            (
                inherits.is_some() || partition_of.is_some() || for_values.is_some(),
                "INHERITS or PARTITION OF",
            ),
            (
                !matches!(with_data, None | Some(WithData { data: true, statistics: None })),
                "WITH NO DATA",
            ),
            (
                !matches!(
                    table_options,
                    CreateTableOptions::None | CreateTableOptions::TableProperties(_)
                ),
                "an option outside TBLPROPERTIES",
            ),
        ],
    )?;
    if let Some(constraint) = constraints.first() {
        return refuse(format_args!("the clause {constraint}"));
    }
    let partitions = match hive_distribution {
        HiveDistributionStyle::NONE => &[][..],
        HiveDistributionStyle::PARTITIONED { columns } => columns,
        _ => return refuse("SKEWED BY"),
    };
    for ColumnDef { name: _, data_type, options } in columns.iter().chain(partitions) {
        expressions::data_type(data_type)?;
        for ColumnOptionDef { name: _, option } in options {
            if !matches!(option, ColumnOption::Null | ColumnOption::NotNull) {
                return refuse(format_args!("the clause {option}"));
            }
        }
    }
    ALLOWED
}
