//! Runs `SHOW CREATE TABLE` and `SHOW CREATE VIEW`. All functions here block.

use datafusion::arrow::datatypes::{DataType, Field, TimeUnit};
use fragmenta::{
    ColumnDefault, Computation, Constraint, Error, Identity, Operand, Result, Rule, Snapshot,
    TableName,
};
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
                let schedule = view.refresh_every.map_or(String::new(), |period| {
                    format!(" WITH (REFRESH EVERY '{} seconds')", period.as_secs_f64())
                });
                format!(
                    "CREATE {kind} {written}{columns}{schedule} AS {}",
                    current_text(&snapshot, view)?
                )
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
/// first computed column and each column after it. The constraints then follow, since they may name those columns.
fn create_table(name: &str, table: &Snapshot) -> Result<String> {
    let mut first = Vec::new();
    let mut later = String::new();
    for field in table.schema().fields() {
        let column = quoted(field.name());
        let column = match table.computation(field.name())? {
            Some(Computation::Formula(formula)) => {
                format!("{column} {} AS {}", type_name(field), formula.spelled(quoted))
            }
            Some(Computation::Call { function, inputs, .. }) => {
                format!("{column} AS {function}({})", name_list(&inputs))
            }
            _ if later.is_empty() => {
                first.push(stored_column(table, field)?);
                continue;
            }
            _ => stored_column(table, field)?,
        };
        later += &format!("; ALTER TABLE {name} ADD COLUMN {column}");
    }
    let has_later_columns = !later.is_empty();
    for Constraint { name: label, rule, is_enforced, .. } in table.constraints()? {
        let label = quoted(&label);
        let rule = match rule {
            Rule::PrimaryKey(columns) => format!("PRIMARY KEY ({})", name_list(&columns)),
            Rule::Unique(columns) => format!("UNIQUE ({})", name_list(&columns)),
            Rule::Check(condition) => format!("CHECK ({})", condition.spelled(quoted)),
            Rule::ForeignKey(columns, target) => {
                format!("FOREIGN KEY ({}) REFERENCES {target}", name_list(&columns))
            }
            Rule::UniqueIndex(keys) if is_enforced => {
                later += &format!(
                    "; CREATE UNIQUE INDEX {label} ON {name}{}",
                    clause("", keys.iter().map(index_key))
                );
                continue;
            }
            _ => return Err(Error::unsupported(format!("SQL for the constraint {label}"))),
        };
        let constraint =
            format!("CONSTRAINT {label} {rule}{}", if is_enforced { "" } else { " NOT ENFORCED" });
        match has_later_columns {
            true => later += &format!("; ALTER TABLE {name} ADD {constraint}"),
            false => first.push(constraint),
        }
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

/// Formats the definition of a column that is not computed.
fn stored_column(table: &Snapshot, field: &Field) -> Result<String> {
    let length = table.max_length(field.name())?;
    let data_type = length.map_or_else(|| type_name(field), |length| format!("VARCHAR({length})"));
    let not_null = if field.is_nullable() { "" } else { " NOT NULL" };
    let default = match table.column_default(field.name())? {
        Some(ColumnDefault::Expression(text)) => format!(" DEFAULT {text}"),
        Some(ColumnDefault::Identity(Identity { start, step, is_always, .. })) => {
            let when = if *is_always { "ALWAYS" } else { "BY DEFAULT" };
            format!(" GENERATED {when} AS IDENTITY (START WITH {start} INCREMENT BY {step})")
        }
        None => String::new(),
    };
    Ok(format!("{} {data_type}{not_null}{default}", quoted(field.name())))
}

fn index_key(key: &Operand) -> String {
    match key {
        Operand::Column(name) => quoted(name),
        Operand::Field(parent, name) => format!("{}.{}", index_key(parent), quoted(name)),
        Operand::Point(x, y) => format!("st_point({}, {})", index_key(x), index_key(y)),
        Operand::Computed(formula, _) => formula.spelled(quoted),
        other => other.to_string(),
    }
}

fn name_list(names: &[String]) -> String {
    Vec::from_iter(names.iter().map(|name| quoted(name))).join(", ")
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
