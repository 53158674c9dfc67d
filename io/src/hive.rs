//! Folders named `key=value`, in which Hive, Spark, pyarrow and DuckDB keep the values of partition columns.

use std::path::Path;

use fragmenta::{Error, Result};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// Returns the name of the folder whose rows have `value` in the column `key`.
pub(crate) fn folder_name(key: &str, value: Option<&str>) -> Result<String> {
    if value == Some(NULL) {
        return Err(Error::invalid(format!(
            "column '{key}' has the text {NULL}, which means NULL in a folder's name"
        )));
    }
    let [key, value] = [key, value.unwrap_or(NULL)].map(|text| utf8_percent_encode(text, ESCAPED));
    Ok(format!("{key}={value}"))
}

/// Returns the keys and values in the names of the parent folders of `file`, outermost first.
pub(crate) fn keys_of(file: &Path) -> Result<Vec<(String, Option<String>)>> {
    let folders = file.parent().into_iter().flatten().filter_map(|folder| folder.to_str());
    let pairs = folders.filter_map(|name| name.split_once('=')).filter(|(key, _)| !key.is_empty());
    let decoded = |text: &str| match percent_decode_str(text).decode_utf8() {
        Ok(text) => Ok(text.into_owned()),
        Err(_) => Err(Error::invalid(format!("'{text}' in its folder's name is not UTF-8"))),
    };
    let key =
        |(key, value)| Ok((decoded(key)?, Some(decoded(value)?).filter(|value| value != NULL)));
    pairs.map(key).collect()
}
