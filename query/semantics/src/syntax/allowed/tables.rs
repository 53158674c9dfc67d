//! Checks the tables, joins and aliases in `FROM`.

use datafusion::sql::sqlparser::ast::*;

use super::{ALLOWED, Verdict, refuse, refuse_any};
use crate::joins::{constraint, is_unnest};

pub(super) fn with_joins(TableWithJoins { relation: _, joins }: &TableWithJoins) -> Verdict {
    joins.iter().try_for_each(join)
}

pub(super) fn join(join: &Join) -> Verdict {
    let Join { relation: _, global, join_operator } = join;
    match constraint(join_operator) {
        Some(_) if !global => ALLOWED,
        _ => refuse(format_args!("the join {}", join.to_string().trim())),
    }
}

pub(super) fn factor(factor: &TableFactor) -> Verdict {
    let named = match factor {
        TableFactor::Table {
            name: _,
            alias,
            args,
            with_hints,
            version,
            with_ordinality,
            partitions,
            json_path,
            sample: rows,
            index_hints,
        } => {
            refuse_any(
                "FROM",
                [
                    (!with_hints.is_empty(), "WITH (…) after a table"),
                    (version.is_some(), "a version other than VERSION AS OF or TIMESTAMP AS OF"),
                    (*with_ordinality, "WITH ORDINALITY after anything but UNNEST"),
                    (!partitions.is_empty(), "PARTITION (…)"),
                    (json_path.is_some(), "a JSON path after a table"),
                    (!index_hints.is_empty(), "an index hint"),
                    (
                        matches!(args, Some(TableFunctionArgs { args: _, settings: Some(_) })),
                        "SETTINGS",
                    ),
                ],
            )?;
            rows.iter().try_for_each(sample)?;
            alias
        }
        TableFactor::Derived { lateral: _, subquery: _, alias, sample: rows } => {
            rows.iter().try_for_each(sample)?;
            alias
        }
        TableFactor::Function { lateral: _, name: _, args, with_ordinality, alias } => {
            let has_names = args.iter().any(|argument| {
                !matches!(argument, FunctionArg::Unnamed(FunctionArgExpr::Expr(_)))
            });
            refuse_any(
                "a LATERAL call",
                [
                    (*with_ordinality && !is_unnest(factor), "WITH ORDINALITY"),
                    (has_names, "a named argument"),
                ],
            )?;
            alias
        }
        TableFactor::UNNEST {
            alias,
            array_exprs: _,
            with_offset,
            with_offset_alias,
            with_ordinality: _,
        } => {
            refuse_any("UNNEST", [(*with_offset || with_offset_alias.is_some(), "WITH OFFSET")])?;
            alias
        }
        TableFactor::NestedJoin { table_with_joins, alias } => {
            with_joins(table_with_joins)?;
            alias
        }
        other => return refuse(format_args!("{other} in FROM")),
    };
    named.iter().try_for_each(alias)
}

pub(super) fn alias(TableAlias { explicit: _, name: _, columns, at }: &TableAlias) -> Verdict {
    let has_types =
        columns.iter().any(|TableAliasColumnDef { name: _, data_type }| data_type.is_some());
    refuse_any("an alias", [(has_types, "a column's type"), (at.is_some(), "AT")])
}

fn sample(
    (TableSampleKind::BeforeTableAlias(sample) | TableSampleKind::AfterTableAlias(sample)): &TableSampleKind,
) -> Verdict {
    let TableSample {
        modifier: _,
        name: _,
        quantity,
        seed: None | Some(TableSampleSeed { modifier: _, value: _ }),
        bucket,
        offset,
    } = &**sample;
    let has_size =
        matches!(quantity, Some(TableSampleQuantity { parenthesized: _, value: _, unit: _ }));
    refuse_any(
        "TABLESAMPLE",
        [(bucket.is_some() || !has_size, "BUCKET"), (offset.is_some(), "OFFSET")],
    )
}

/// Checks the target table of an `UPDATE`, `DELETE` or `MERGE`, in addition to the checks of
/// [`factor`].
pub(super) fn target(operation: &str, target: &TableFactor) -> Verdict {
    let TableFactor::Table {
        alias,
        sample,
        name: _,
        args: _,
        with_hints: _,
        version: _,
        with_ordinality: _,
        partitions: _,
        json_path: _,
        index_hints: _,
    } = target
    else {
        return refuse(format_args!("{target} as the target of {operation}"));
    };
    let renames_columns = alias.as_ref().is_some_and(|alias| !alias.columns.is_empty());
    refuse_any(
        &format!("the target of {operation}"),
        [(sample.is_some(), "TABLESAMPLE"), (renames_columns, "an alias for a column")],
    )
}
