//! Lists the data files in a folder or that match a pattern, and turns the names of `key=value` folders into columns.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{RecordBatch, StringArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::Schema;
use fragmenta::conform::convert;
use fragmenta::{Error, Result};
use walkdir::{DirEntry, WalkDir};

use super::options::ImportOptions;
use super::parse::{mismatch_message, parse};
use super::schema::position_of;
use super::source::{Context, Input, Source};
use crate::columns::batch_of;

/// The log folders of table formats that keep obsolete files next to current ones. Such a folder is refused,
/// because importing all its files would bring deleted rows back.
const TABLE_LOGS: [(&str, &str); 2] = [("_delta_log", "Delta Lake"), (".hoodie", "Hudi")];

/// Name prefixes of the marker files that Spark, Hadoop and pyarrow write next to their data.
/// They are skipped even when named explicitly, because a shell's `*` matches them.
const MARKERS: [&str; 5] =
    ["_SUCCESS", "_metadata", "_common_metadata", "_started_", "_committed_"];

/// Returns the paths that match `pattern`, which may have the wildcards of a shell. A path that exists is taken literally.
pub fn matching_paths(pattern: &str) -> Result<Vec<PathBuf>> {
    if pattern.contains("://") {
        return Err(Error::invalid(
            "files are read from local paths, and not from a URL; download them first",
        ));
    }
    if Path::new(pattern).exists() || !pattern.contains(['*', '?', '[']) {
        return Ok(vec![pattern.into()]);
    }
    let problem = |cause: &dyn std::fmt::Display| Error::invalid(format!("{pattern}: {cause}"));
    let options =
        glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let paths = glob::glob_with(pattern, options).map_err(|cause| problem(&cause))?;
    let paths: Vec<PathBuf> = paths.collect::<Result<_, _>>().map_err(|cause| problem(&cause))?;
    if paths.is_empty() { Err(problem(&"no file matches")) } else { Ok(paths) }
}

/// Returns a source for each file or stream in `inputs`. A folder is replaced by its data files, sorted by name.
pub(super) fn open_sources<'a, 'input>(
    inputs: impl IntoIterator<Item = Input<'input>>,
    options: &'a ImportOptions,
    context: &Context,
) -> Result<Vec<Source<'a>>> {
    let mut sources = Vec::new();
    let mut problem = "there are no files to import";
    for input in inputs {
        match input {
            Input::Path(path) if path.is_dir() => {
                sources.extend(in_folder(&path, options, context)?)
            }
            Input::Path(path) if is_marker(&path) => {
                problem = "only marker files are named, which hold no rows"
            }
            input => sources.push(Source::open(input, options, context)?),
        }
    }
    if sources.is_empty() { Err(Error::invalid(problem)) } else { Ok(sources) }
}

fn is_marker(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    MARKERS.iter().any(|marker| name.starts_with(marker)) && path.extension().is_none()
}

fn in_folder<'a>(
    folder: &Path,
    options: &'a ImportOptions,
    context: &Context,
) -> Result<Vec<Source<'a>>> {
    let refuse = |cause: String| Error::invalid(format!("{}: {cause}", folder.display()));
    let is_data = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let is_key = entry.file_type().is_dir() && name.contains('=');
        entry.depth() == 0 || is_key || !name.starts_with(['_', '.'])
    };
    let mut sources: Vec<Source<'_>> = Vec::new();
    for entry in WalkDir::new(folder)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(is_data)
    {
        let entry = entry.map_err(Error::invalid)?;
        let mut logs = TABLE_LOGS.iter();
        if let Some((_, format)) =
            logs.find(|(log, _)| entry.path().join(log).is_dir() || entry.file_name() == *log)
        {
            return Err(refuse(format!(
                "it holds a {format} table, whose files include deleted rows; export that table to Parquet first"
            )));
        }
        // Spark writes an empty file for a task that had no rows.
        if !entry.file_type().is_file() || entry.metadata().map_err(Error::invalid)?.len() == 0 {
            continue;
        }
        let source = Source::open(Input::Path(entry.into_path()), options, context)?;
        if let Some(first) = sources.first().filter(|first| first.format != source.format) {
            return Err(refuse(format!(
                "{} and {} are in different formats; name the files to import",
                first.name, source.name
            )));
        }
        sources.push(source);
    }
    if sources.is_empty() {
        Err(refuse("the folder has no files to import".into()))
    } else {
        Ok(sources)
    }
}

/// Adds a constant column to `batch` for each `key=value` folder above its file.
/// If the file has that column too, its values must agree with the folder's name.
pub(super) fn with_keys(
    batch: RecordBatch,
    source: &Source<'_>,
    table: &Schema,
) -> Result<RecordBatch> {
    let advice = format!("to ignore the folder's name, give {}", source.option("no_folder_keys"));
    let (schema, mut columns, rows) = batch.into_parts();
    let mut fields = schema.fields().to_vec();
    for (key, value) in &source.keys {
        let index =
            position_of(key, table).map_err(|cause| source.error(format!("{cause}; {advice}")))?;
        let field = &table.fields()[index];
        let shown = value.as_ref().map(|value| format!("'{value}'"));
        let one = parse(&StringArray::from(vec![value.as_deref()]), field).ok_or_else(|| {
            source.error(format!("{}, from its folder's name", mismatch_message(field, shown)))
        })?;
        let values = convert(&take(&one, &UInt32Array::from(vec![0; rows]), None)?, field)?;
        match fields.iter().position(|other| other.name() == field.name()) {
            Some(index) if columns[index] == values.clone() => {}
            Some(_) => {
                return Err(source.error(format!(
                    "column '{key}' has other values than its folder's name says; {advice}"
                )));
            }
            None => {
                fields.push(field.clone());
                columns.push(values);
            }
        }
    }
    batch_of(Arc::new(Schema::new(fields)), columns, rows)
}
