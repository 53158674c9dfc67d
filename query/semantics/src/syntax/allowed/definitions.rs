//! Checks the clauses of `CREATE TABLE`.

use datafusion::sql::sqlparser::ast::*;

use super::{ALLOWED, Verdict, expressions, refuse, refuse_any};

pub(super) fn create_table(table: &CreateTable) -> Verdict {
    let CreateTable {
        or_replace,
        if_not_exists,
        name: _,
        columns,
        // The code that stores constraints checks their clauses, since `ALTER TABLE` has them too.
        constraints: _,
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
            (*temporary, "TEMPORARY"),
            (on_commit.is_some(), "ON COMMIT"),
            (has_kind, "a word between CREATE and TABLE"),
            (
                hive_formats.as_ref().is_some_and(|formats| *formats != HiveFormat::default())
                    || file_format.is_some()
                    || location.is_some(),
                "a file format or a location",
            ),
            (like.is_some() || clone.is_some() || version.is_some(), "LIKE or CLONE"),
            (comment.is_some(), "COMMENT"),
            (primary_key.is_some(), "PRIMARY KEY after the list of columns"),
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
    let partitions = match hive_distribution {
        HiveDistributionStyle::NONE => &[][..],
        HiveDistributionStyle::PARTITIONED { columns } => columns,
        _ => return refuse("SKEWED BY"),
    };
    for ColumnDef { name: _, data_type, options } in columns.iter().chain(partitions) {
        expressions::data_type(data_type)?;
        for ColumnOptionDef { name: _, option } in options {
            use ColumnOption::*;
            if !matches!(
                option,
                Null | NotNull
                    | Default(_)
                    | Generated { .. }
                    | PrimaryKey(_)
                    | Unique(_)
                    | Check(_)
                    | ForeignKey(_)
            ) {
                return refuse(format_args!("the clause {option}"));
            }
        }
    }
    ALLOWED
}
