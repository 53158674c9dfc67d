//! Runs `SHOW CREATE TABLE` and `SHOW CREATE VIEW`. All functions here block.

use datafusion::arrow::datatypes::{DataType, Field, TimeUnit};
use fragmenta::{Computation, Result, Snapshot, TableName};
use fragmenta_format::Object;
use fragmenta_provider::CATALOG_NAME;
use fragmenta_provider::parsing::quoted;

use super::Runner;
use crate::output::{Output, texts};
use crate::views::current_text;

impl Runner {
    pub(super) fn show_create(&self, name: &TableName) -> Result<Output> {
        let written = format!("{}.{}", quoted(name.namespace()), quoted(name.table()));
        let snapshot = self.resolver.snapshot();
        let view = snapshot
            .definitions()?
            .iter()
            .find(|view| view.object.relation().is_some_and(|other| other.is_alike(name)));
        let definition = match view {
            Some(view) => {
                let kind =
                    if let Object::View(_) = view.object { "VIEW" } else { "MATERIALIZED VIEW" };
                let columns = clause("", view.columns.iter().map(|name| quoted(name)));
                format!("CREATE {kind} {written}{columns} AS {}", current_text(&snapshot, view)?)
            }
            None => create_table(&written, &self.resolver.pin(name)?)?,
        };
        Output::of([
            ("table_catalog", texts([CATALOG_NAME])),
            ("table_schema", texts([name.namespace()])),
            ("table_name", texts([name.table()])),
            ("definition", texts([definition])),
        ])
    }
}

/// Returns SQL that recreates the table. `CREATE TABLE` cannot declare a computed column, so an `ALTER TABLE` adds the
/// first computed column and each nullable column after it.
fn create_table(name: &str, table: &Snapshot) -> Result<String> {
    let mut first = Vec::new();
    let mut later = String::new();
    for field in table.schema().fields() {
        let column = format!("{} {}", quoted(field.name()), type_name(field));
        let column = match table.computation(field.name())? {
            Some(Computation::Formula(formula)) => {
                format!("{column} AS {}", formula.spelled(quoted))
            }
            Some(Computation::Call { function, inputs, .. }) => {
                format!(
                    "{} AS {function}{}",
                    quoted(field.name()),
                    clause("", inputs.iter().map(|name| quoted(name))).trim_start()
                )
            }
            None if later.is_empty() || !field.is_nullable() => {
                first.push(if field.is_nullable() { column } else { format!("{column} NOT NULL") });
                continue;
            }
            _ => column,
        };
        later += &format!("; ALTER TABLE {name} ADD COLUMN {column}");
    }
    let text = |text: &str| format!("'{}'", text.replace('\'', "''"));
    let properties =
        table.properties().iter().map(|(key, value)| format!("{} = {}", text(key), text(value)));
    Ok(format!(
        "CREATE TABLE {name}{}{}{}{later}",
        clause("", first),
        clause(" PARTITIONED BY", table.partition_columns().iter().map(|name| quoted(name))),
        clause(" TBLPROPERTIES", properties),
    ))
}

/// Formats `keyword (item, …)`, or an empty string if there are no items.
fn clause(keyword: &str, items: impl IntoIterator<Item = String>) -> String {
    let items: Vec<String> = items.into_iter().collect();
    if items.is_empty() { String::new() } else { format!("{keyword} ({})", items.join(", ")) }
}

/// Returns the SQL name of a column's type, or Arrow's name if SQL has none.
fn type_name(field: &Field) -> String {
    use DataType::*;
    let digits = |unit: &TimeUnit| *unit as usize * 3;
    match field.data_type() {
        _ if field.extension_type_name() == Some("arrow.uuid") => "UUID".to_owned(),
        _ if field.extension_type_name() == Some("arrow.json") => "JSON".to_owned(),
        Boolean => "BOOLEAN".to_owned(),
        Int8 => "TINYINT".to_owned(),
        Int16 => "SMALLINT".to_owned(),
        Int32 => "INT".to_owned(),
        Int64 => "BIGINT".to_owned(),
        UInt8 => "TINYINT UNSIGNED".to_owned(),
        UInt16 => "SMALLINT UNSIGNED".to_owned(),
        UInt32 => "INT UNSIGNED".to_owned(),
        UInt64 => "BIGINT UNSIGNED".to_owned(),
        Float16 | Float32 => "FLOAT".to_owned(),
        Float64 => "DOUBLE".to_owned(),
        Decimal32(all, after)
        | Decimal64(all, after)
        | Decimal128(all, after)
        | Decimal256(all, after) => format!("DECIMAL({all}, {after})"),
        Utf8 | LargeUtf8 | Utf8View => "STRING".to_owned(),
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => "BYTEA".to_owned(),
        Date32 | Date64 => "DATE".to_owned(),
        Time32(_) | Time64(_) => "TIME".to_owned(),
        Timestamp(unit, None) => format!("TIMESTAMP({})", digits(unit)),
        Timestamp(unit, Some(_)) => format!("TIMESTAMPTZ({})", digits(unit)),
        Dictionary(_, plain) => type_name(&Field::new("", (**plain).clone(), true)),
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) => {
            format!("{}[]", type_name(item))
        }
        FixedSizeList(item, length) => format!("{}[{length}]", type_name(item)),
        Struct(fields) => {
            let fields: Vec<String> = fields
                .iter()
                .map(|field| format!("{} {}", quoted(field.name()), type_name(field)))
                .collect();
            format!("STRUCT<{}>", fields.join(", "))
        }
        Map(entry, _) if let Struct(pair) = entry.data_type() => {
            format!("MAP({}, {})", type_name(&pair[0]), type_name(&pair[1]))
        }
        other => other.to_string(),
    }
}
