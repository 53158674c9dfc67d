//! Runs `COPY … TO`, which uses the same writer as `fragmenta export`.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use datafusion::arrow::datatypes::Schema;
use datafusion::sql::parser::{CopyToSource, CopyToStatement, Statement as DataFusionStatement};
use datafusion::sql::sqlparser::ast::{Statement, Value};
use fragmenta::store::StoreError;
use fragmenta::{Entity, Error, Result, Warning};
use fragmenta_io::{Compression, Export, Format, TextStyle};
use fragmenta_provider::bridge::{blocking, write};
use fragmenta_provider::parsing::column_named;
use fragmenta_semantics::walk::visit_relations_mut;
use url::Url;

use super::Runner;
use crate::output::Output;
use crate::syntax::{normalize, statement};

const KEEP_KEYS: &str = "execution.keep_partition_by_columns";

/// Whether `statement` is a `COPY`, or explains one.
pub(super) fn is_copy(statement: &DataFusionStatement) -> bool {
    match statement {
        DataFusionStatement::Explain(explain) => is_copy(&explain.statement),
        other => matches!(other, DataFusionStatement::CopyTo(_)),
    }
}

impl Runner {
    pub(super) async fn copy(&self, copy: DataFusionStatement) -> Result<Output> {
        let DataFusionStatement::CopyTo(copy) = copy else {
            return Err(Error::invalid("a COPY cannot be explained; explain its query"));
        };
        let CopyToStatement { source, target, partitioned_by, stored_as, options } = copy;
        let path = local_path(&target)?;
        let mut export = export_for(&path, stored_as.as_deref())?;
        let mut keeps_keys =
            self.context.state().config_options().execution.keep_partition_by_columns;
        let mut given = HashSet::new();
        for (key, value) in options {
            let key = key.to_lowercase();
            let value = text_of(value);
            let key = key.strip_prefix("format.").unwrap_or(&key);
            match key {
                _ if !given.insert(key.to_owned()) => {
                    return Err(Error::invalid(format!("the option '{key}' is given twice")));
                }
                KEEP_KEYS => keeps_keys = parse_boolean(key, &value)?,
                _ => set_option(&mut export, key, &value)?,
            }
        }

        let binder = self.binder();
        let query = query_of(source)?;
        let plan = self.plan(blocking(move || binder.bind(query)).await?).await?;
        let (stream, mut warnings) = self.start(plan).await?;
        let keys = positions_of(&partitioned_by, &stream.schema())?;
        let is_folder = !keys.is_empty() || target.ends_with('/') || path.extension().is_none();
        let done = write(stream, self.database.monitor(), move |rows, _| {
            if let Some(folder) = path.parent() {
                std::fs::create_dir_all(folder).map_err(|source| StoreError::Io {
                    path: folder.display().to_string(),
                    source,
                })?;
            }
            match is_folder {
                true => export.to_folder(rows, &path, &keys, keeps_keys),
                false => export.to_file(rows, &path),
            }
        })
        .await?;
        warnings
            .extend((done.escaped > 0).then_some(Warning::EscapedFormulas { cells: done.escaped }));
        let count: ArrayRef = Arc::new(UInt64Array::from(vec![done.rows]));
        let count = RecordBatch::try_from_iter([("count", count)])?;
        Ok(Output::ready(count.schema(), vec![count]).with_warnings(warnings))
    }
}

fn query_of(source: CopyToSource) -> Result<DataFusionStatement> {
    let table = match source {
        CopyToSource::Query(query) => {
            return Ok(DataFusionStatement::Statement(Box::new(Statement::Query(query))));
        }
        CopyToSource::Relation(table) => table,
    };
    let mut query = statement("SELECT * FROM t");
    let _ = visit_relations_mut(&mut query, |name| {
        name.clone_from(&table);
        ControlFlow::<()>::Continue(())
    });
    let mut query = DataFusionStatement::Statement(Box::new(query));
    normalize(&mut query).map(|()| query)
}

fn local_path(target: &str) -> Result<PathBuf> {
    if !target.contains("://") {
        return Ok(target.into());
    }
    let url = Url::parse(target).ok().filter(|url| url.scheme() == "file");
    url.and_then(|url| url.to_file_path().ok())
        .ok_or_else(|| Error::unsupported("COPY to anything but a local path"))
}

/// Returns the writer for the format that `STORED AS` names, or else for the file's extension.
fn export_for(path: &Path, stored_as: Option<&str>) -> Result<Export> {
    let extension = path.extension().and_then(|extension| extension.to_str());
    let name = stored_as.or(extension).unwrap_or_default().to_lowercase();
    match stored_as.map_or_else(|| Format::of_name(path), |_| Format::named(&name)) {
        Some(format) => Export::new(format, path),
        None if name == "arrow" => Ok(Export::Arrow),
        None => Err(Error::invalid(
            "COPY writes PARQUET, CSV, TSV, JSON or ARROW; name one with STORED AS, or by the file's extension",
        )),
    }
}

fn set_option(export: &mut Export, key: &str, value: &str) -> Result<()> {
    let bad_value =
        |rule: &str| Error::invalid(format!("the option '{key}' must be {rule}, not '{value}'"));
    match (export, key) {
        (Export::Parquet(parquet), "compression") => parquet.set_codec(value)?,
        (Export::Parquet(parquet), "max_row_group_size") => {
            parquet.row_group_rows =
                Some(value.parse().map_err(|_| bad_value("a number above 0"))?);
        }
        (Export::Text(_, compression), "compression") => {
            *compression = match value.to_lowercase().as_str() {
                "uncompressed" => None,
                "gzip" => Some(Compression::Gzip),
                "zstd" => Some(Compression::Zstd),
                "bzip2" => Some(Compression::Bzip2),
                "xz" => Some(Compression::Xz),
                _ => return Err(bad_value("uncompressed, gzip, zstd, bzip2 or xz")),
            }
        }
        (Export::Text(TextStyle::Csv(csv), _), "has_header" | "header") => {
            csv.has_header = parse_boolean(key, value)?
        }
        (Export::Text(TextStyle::Csv(csv), _), "escape_formulas") => {
            csv.escapes_formulas = parse_boolean(key, value)?
        }
        (Export::Text(TextStyle::Csv(csv), _), "delimiter" | "null_value") => {
            match (key, value.as_bytes()) {
                ("null_value", _) => csv.null = value.to_owned(),
                (_, b"\\t") => csv.delimiter = '\t',
                (_, [byte]) if !b"\"\r\n".contains(byte) => csv.delimiter = char::from(*byte),
                _ => {
                    return Err(bad_value(
                        "one ASCII character other than a quote or a line break",
                    ));
                }
            }
            if csv.null.contains([csv.delimiter, '"', '\r', '\n']) {
                return Err(Error::invalid(
                    "the option 'null_value' cannot hold the delimiter, a quote or a line break",
                ));
            }
        }
        (export, _) => {
            let known = match export {
                Export::Parquet(_) => "Parquet, which takes compression and max_row_group_size",
                Export::Text(TextStyle::Csv(_), _) => {
                    "CSV, which takes compression, delimiter, escape_formulas, has_header and null_value"
                }
                Export::Text(TextStyle::JsonLines, _) => "JSON, which takes compression",
                Export::Arrow => "Arrow, which takes none",
            };
            return Err(Error::invalid(format!("'{key}' is not an option of COPY to {known}")));
        }
    }
    Ok(())
}

fn text_of(value: Value) -> String {
    value.clone().into_string().unwrap_or_else(|| value.to_string())
}

fn parse_boolean(key: &str, value: &str) -> Result<bool> {
    let bad_value =
        |_| Error::invalid(format!("the option '{key}' must be true or false, not '{value}'"));
    value.to_lowercase().parse().map_err(bad_value)
}

/// Returns the positions of the columns that `PARTITIONED BY` names.
fn positions_of(names: &[String], schema: &Schema) -> Result<Vec<usize>> {
    let mut positions = Vec::new();
    for written in names {
        // DataFusion's parser keeps the quotes around a name.
        let quoted = |quote: char| written.strip_prefix(quote)?.strip_suffix(quote);
        let name = quoted('"').or(quoted('`')).unwrap_or(written);
        let known = schema.fields().iter().map(|field| field.name());
        let name = column_named(schema, name)
            .ok_or_else(|| Error::not_found(Entity::Column, name, known))?;
        let position = schema.index_of(name)?;
        if positions.contains(&position) {
            return Err(Error::invalid(format!("PARTITIONED BY names column '{name}' twice")));
        }
        positions.push(position);
    }
    Ok(positions)
}
