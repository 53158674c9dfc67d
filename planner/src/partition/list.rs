//! Parses and prints partitions, as in `day=mon,shop=1`.

use std::collections::BTreeSet;
use std::str::FromStr;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BinaryArray, RecordBatch, StringArray, new_null_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field};
use arrow::util::display::array_value_to_string;
use fragmenta_filter::{Keys, col};
use fragmenta_format::{Error, Manifest, Partition, Result, Schema};

/// Unquoted words that mean NULL. The second is Apache Paimon's spelling.
const NULLS: [&str; 2] = ["NULL", "__DEFAULT_PARTITION__"];

const QUOTES: [char; 2] = ['\'', '"'];

/// A list of partitions, each given by the text of its values.
///
/// An item that omits a partition column means every existing partition that has its other values.
///
/// ```
/// use fragmenta_planner::Partitions;
///
/// let built = Partitions::new().with([("day", Some("mon")), ("shop", None)]).with([("day", Some("a;b"))]);
/// assert_eq!(built, "day=mon,shop=NULL; day='a;b'".parse()?);
/// # Ok::<(), fragmenta_format::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Partitions(Vec<Vec<(String, Option<String>)>>);

impl Partitions {
    /// Returns an empty list.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds the partition that has these values in these columns. `None` is NULL.
    #[must_use]
    pub fn with<'a>(
        mut self,
        values: impl IntoIterator<Item = (&'a str, Option<&'a str>)>,
    ) -> Self {
        let owned =
            values.into_iter().map(|(name, value)| (name.to_owned(), value.map(str::to_owned)));
        self.0.push(owned.collect());
        self
    }

    /// Returns the partitions of a table that the list selects. A fully specified partition need
    /// not exist yet.
    pub fn resolve(&self, manifest: &Manifest) -> Result<BTreeSet<Partition>> {
        let schema = manifest.schema();
        let mut all = BTreeSet::new();
        if schema.partition().is_empty() {
            return Err(Error::invalid("partitions were named, but the table is not partitioned"));
        }
        for given in &self.0 {
            let wanted = keys_in(given, schema)?;
            if let Some(whole) = wanted.iter().cloned().collect::<Option<Vec<Keys>>>() {
                all.extend(Keys::join(&whole).get(0).map(Partition::new));
                continue;
            }
            let fits = |partition: &&Partition| {
                let mut pairs = wanted.iter().zip(super::keys(schema, partition));
                pairs.all(|(wanted, key)| wanted.as_ref().is_none_or(|wanted| wanted.get(0) == key))
            };
            all.extend(
                manifest
                    .fragments()
                    .iter()
                    .map(|fragment| &fragment.partition)
                    .filter(fits)
                    .cloned(),
            );
        }
        Ok(all)
    }
}

/// Returns the key that `given` has for each partition column, or `None` where it omits the column.
fn keys_in(given: &[(String, Option<String>)], schema: &Schema) -> Result<Vec<Option<Keys>>> {
    let mut keys = vec![None; schema.partition().len()];
    for (name, text) in given {
        let place = schema.field(name).ok().and_then(|(id, field)| {
            Some((schema.partition().iter().position(|column| *column == id)?, field))
        });
        let (position, field) = place.ok_or_else(|| {
            let names: Vec<&str> =
                schema.partition_fields().map(|field| field.name().as_str()).collect();
            Error::invalid(format!(
                "'{name}' is not a partition column; the table has {}",
                names.join(", ")
            ))
        })?;
        let key = key_of(text.as_deref(), field).ok_or_else(|| {
            Error::invalid(format!(
                "'{}' is not a value for the partition column '{name}' of type {}",
                text.as_deref().unwrap_or_default(),
                field.data_type()
            ))
        })?;
        if keys[position].replace(key).is_some() {
            return Err(Error::invalid(format!("a partition gives the column '{name}' twice")));
        }
    }
    Ok(keys)
}

/// Converts a value's text to its key. Binary values are written in hex, as they are printed.
fn key_of(text: Option<&str>, field: &Field) -> Option<Keys> {
    use DataType::{Binary, BinaryView, FixedSizeBinary, LargeBinary};
    let plain = if let DataType::Dictionary(_, plain) = field.data_type() {
        plain
    } else {
        field.data_type()
    };
    let given: ArrayRef = match (text, plain) {
        (None, data_type) => new_null_array(data_type, 1),
        (Some(hex), Binary | BinaryView | LargeBinary | FixedSizeBinary(_)) => {
            let bytes = (0..hex.len())
                .step_by(2)
                .map(|position| u8::from_str_radix(hex.get(position..position + 2)?, 16).ok());
            Arc::new(BinaryArray::from_iter_values([bytes.collect::<Option<Vec<u8>>>()?]))
        }
        (Some(text), _) => Arc::new(StringArray::from(vec![text])),
    };
    let strictly = CastOptions { safe: false, ..CastOptions::default() };
    let value = cast_with_options(&given, plain, &strictly).ok()?;
    if text.is_some_and(|text| is_rounded(text, &value)) {
        return None;
    }
    Keys::encode(&value).ok()
}

/// Returns whether the cast of `text` to `value` dropped digits of a decimal or a time, so that `value` names another
/// partition. A predicate compares the two exactly.
fn is_rounded(text: &str, value: &ArrayRef) -> bool {
    let differs = || {
        let row = RecordBatch::try_from_iter([("value", value.clone())]).ok()?;
        let condition = col("value").ne(text.trim()).bind(&row.schema()).ok()?;
        Some(condition.evaluate(&row).ok()?.value(0))
    };
    (value.data_type().is_decimal() || value.data_type().is_temporal()) && differs() == Some(true)
}

/// Parses `a=1,b=2;a=3,b=4`. A name or value may be quoted, and a quote inside it is doubled.
impl FromStr for Partitions {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        parse(text).ok_or_else(|| {
            Error::invalid(format!(
                "'{text}' is not a list of partitions; write them as in 'a=1,b=2;a=3,b=4'"
            ))
        })
    }
}

fn parse(text: &str) -> Option<Partitions> {
    let mut all = vec![Vec::new()];
    let mut rest = text;
    loop {
        let (name, _) = word(&mut rest)?;
        rest = rest.strip_prefix('=')?;
        let (value, is_quoted) = word(&mut rest)?;
        all.last_mut()?.push((name, Some(value).filter(|value| is_quoted || !is_null(value))));
        match rest.split_at_checked(1) {
            _ if matches!(rest.trim_end(), "" | ";") => return Some(Partitions(all)),
            Some((",", more)) => rest = more,
            Some((";", more)) => {
                all.push(Vec::new());
                rest = more;
            }
            _ => return None,
        }
    }
}

/// Removes a name or value from the front of `rest`. Returns it, and whether it was quoted.
fn word(rest: &mut &str) -> Option<(String, bool)> {
    let text = rest.trim_start();
    let Some(quote) = text.chars().next().filter(|first| QUOTES.contains(first)) else {
        let (word, after) = text.split_at(text.find([',', ';', '=']).unwrap_or(text.len()));
        *rest = after;
        return Some((word.trim_end().to_owned(), false)).filter(|(word, _)| !word.is_empty());
    };
    let mut parts = Vec::new();
    let mut after = text;
    while let Some(inside) = after.strip_prefix(quote) {
        let (part, more) = inside.split_once(quote)?;
        parts.push(part);
        after = more;
    }
    *rest = after.trim_start();
    Some((parts.join(&quote.to_string()), true))
}

fn is_null(word: &str) -> bool {
    NULLS.iter().any(|null| null.eq_ignore_ascii_case(word))
}

/// Formats `partition` in the syntax of [`Partitions`]. Returns `None` if the table is not
/// partitioned.
pub fn partition_name(schema: &Schema, partition: &Partition) -> Option<String> {
    let spelled = |word: &str| {
        let is_plain = !word.is_empty()
            && word == word.trim()
            && !is_null(word)
            && !word.contains([',', ';', '=', '\'', '"']);
        if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', "''")) }
    };
    let values = super::values(schema, [partition].into_iter()).ok()?;
    let pairs = schema.partition_fields().zip(values.columns()).map(|(field, value)| {
        let text = match value.logical_null_count() {
            0 => spelled(&array_value_to_string(value, 0).ok()?),
            _ => NULLS[0].to_owned(),
        };
        Some(format!("{}={text}", spelled(field.name())))
    });
    Some(pairs.collect::<Option<Vec<String>>>()?.join(","))
}
