//! The tables of `information_schema`, with PostgreSQL's names for types.

use fragmenta_postgres::Scalar;

use super::model::{Attribute, Constraint, Model, Relation};
use super::table::{Row, Table, row};
use super::tables::each_column;

/// These tables are registered in the namespace `pg_catalog`, under names with this prefix.
pub(super) const PREFIX: &str = "information_schema_";

pub(super) const TABLES: &[Table] = &[
    Table {
        name: "information_schema_schemata",
        columns: "catalog_name=fragmenta schema_name",
        rows: |model| model.namespaces.iter().map(|(_, name)| row![schema_name: &**name]).collect(),
    },
    Table {
        name: "information_schema_tables",
        columns: "table_catalog=fragmenta table_schema table_name table_type is_insertable_into",
        rows: |model| model.relations.iter().filter(|table| table.kind != "i").map(table).collect(),
    },
    Table {
        name: "information_schema_views",
        columns: "table_catalog=fragmenta table_schema table_name view_definition",
        rows: |model| {
            let view = |view: &Relation| {
                Some([named(view), row![view_definition: view.query.as_deref()?]].concat())
            };
            model.relations.iter().filter_map(view).collect()
        },
    },
    Table {
        name: "information_schema_columns",
        columns: "table_catalog=fragmenta table_schema table_name column_name ordinal_position:int column_default \
            is_nullable data_type character_maximum_length:int numeric_precision:int numeric_scale:int \
            udt_schema=pg_catalog udt_name is_identity is_generated generation_expression",
        rows: |model| {
            each_column(model, |table, number, attribute| {
                (table.kind != "i").then(|| [named(table), column(number, attribute)].concat())
            })
        },
    },
    Table {
        name: "information_schema_table_constraints",
        columns: "constraint_catalog=fragmenta constraint_schema constraint_name table_catalog=fragmenta table_schema \
            table_name constraint_type enforced",
        rows: |model| constraints(model).map(|(table, key)| constraint(table, key)).collect(),
    },
    Table {
        name: "information_schema_key_column_usage",
        columns: "constraint_catalog=fragmenta constraint_schema constraint_name table_catalog=fragmenta table_schema \
            table_name column_name ordinal_position:int",
        rows: |model| {
            constraints(model).filter(|(_, key)| key.kind != "c").flat_map(key_columns).collect()
        },
    },
];

fn yes_or_no(flag: bool) -> &'static str {
    if flag { "YES" } else { "NO" }
}

fn named(table: &Relation) -> Row {
    row![table_schema: &*table.namespace, table_name: &*table.name]
}

fn table(table: &Relation) -> Row {
    let kind = match table.kind {
        "r" => "BASE TABLE",
        "m" => "MATERIALIZED VIEW",
        _ => "VIEW",
    };
    [named(table), row![table_type: kind, is_insertable_into: yes_or_no(table.kind == "r")]]
        .concat()
}

fn column(number: i16, column: &Attribute) -> Row {
    let size = (column.modifier >= 4).then(|| column.modifier - 4);
    let (precision, scale) = match column.kind.scalar {
        _ if column.kind.is_array => (None, None),
        Scalar::Int2 | Scalar::Int4 | Scalar::Int8 => {
            (Some(i64::from(column.kind.size()) * 8), Some(0))
        }
        Scalar::Float4 => (Some(24), None),
        Scalar::Float8 => (Some(53), None),
        Scalar::Numeric => size.map(|digits| (digits >> 16, digits & 0xFFFF)).unzip(),
        _ => (None, None),
    };
    row![
        column_name: &*column.name,
        ordinal_position: number,
        column_default: column.expression.as_deref().filter(|_| !column.is_computed),
        is_nullable: yes_or_no(column.is_nullable),
        data_type: if column.kind.is_array { "ARRAY".to_owned() } else { column.kind.sql_name(-1) },
        character_maximum_length: size.filter(|_| column.kind.scalar == Scalar::Varchar),
        numeric_precision: precision,
        numeric_scale: scale,
        udt_name: column.kind.name(),
        is_identity: yes_or_no(!column.identity.is_empty()),
        is_generated: if column.is_computed { "ALWAYS" } else { "NEVER" },
        generation_expression: column.expression.as_deref().filter(|_| column.is_computed),
    ]
}

fn constraints(model: &Model) -> impl Iterator<Item = (&Relation, &Constraint)> {
    model
        .relations
        .iter()
        .flat_map(|table| table.constraints.iter().map(move |constraint| (table, constraint)))
}

fn constraint(table: &Relation, constraint: &Constraint) -> Row {
    let kind = match constraint.kind {
        "p" => "PRIMARY KEY",
        "u" => "UNIQUE",
        "f" => "FOREIGN KEY",
        _ => "CHECK",
    };
    let details = row![
        constraint_schema: &*table.namespace,
        constraint_name: &*constraint.name,
        constraint_type: kind,
        enforced: yes_or_no(constraint.is_enforced),
    ];
    [named(table), details].concat()
}

fn key_columns((table, key): (&Relation, &Constraint)) -> Vec<Row> {
    let column = |(position, number): (i32, &i16)| {
        let (_, column) = table.columns().find(|(other, _)| other == number)?;
        Some(
            [constraint(table, key), row![column_name: &*column.name, ordinal_position: position]]
                .concat(),
        )
    };
    (1..).zip(&key.columns).filter_map(column).collect()
}
