//! Partitions as users write and read them.

use std::collections::BTreeSet;
use std::str::FromStr;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BinaryArray, StringArray, new_null_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field};
use arrow::util::display::array_value_to_string;
use fragmenta_filter::Keys;
use fragmenta_format::{Error, Manifest, Partition, Result, Schema};

/// Without quotes, these stand for NULL. The second is Paimon's.
const NULLS: [&str; 2] = ["NULL", "__DEFAULT_PARTITION__"];

const QUOTES: [char; 2] = ['\'', '"'];

/// Some partitions of a table, by their values as text.
///
/// One that leaves a partition column out stands for all that exist with its other values.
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
    /// None.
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

    /// The partitions that it means in a table. One that is given in full need not exist yet.
    pub fn resolve(&self, manifest: &Manifest) -> Result<BTreeSet<Partition>> {
        let (schema, mut all) = (manifest.schema(), BTreeSet::new());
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
                pairs.all(|(wanted, own)| wanted.as_ref().is_none_or(|wanted| wanted.get(0) == own))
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

/// For each partition column, the key that `given` has for it, if any.
fn keys_in(given: &[(String, Option<String>)], schema: &Schema) -> Result<Vec<Option<Keys>>> {
    let mut keys = vec![None; schema.partition().len()];
    for (name, text) in given {
        let place = schema.field(name).ok().and_then(|(id, field)| {
            Some((schema.partition().iter().position(|own| *own == id)?, field))
        });
        let (at, field) = place.ok_or_else(|| {
            let own: Vec<&str> =
                schema.partition_fields().map(|field| field.name().as_str()).collect();
            Error::invalid(format!(
                "'{name}' is no partition column; the table has {}",
                own.join(", ")
            ))
        })?;
        let key = key_of(text.as_deref(), field).ok_or_else(|| {
            Error::invalid(format!(
                "'{}' is no value for the partition column '{name}' of type {}",
                text.as_deref().unwrap_or_default(),
                field.data_type()
            ))
        })?;
        if keys[at].replace(key).is_some() {
            return Err(Error::invalid(format!("a partition gives the column '{name}' twice")));
        }
    }
    Ok(keys)
}

/// Bytes are written in hex, as they are printed.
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
                .map(|at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok());
            Arc::new(BinaryArray::from_iter_values([bytes.collect::<Option<Vec<u8>>>()?]))
        }
        (Some(text), _) => Arc::new(StringArray::from(vec![text])),
    };
    let strictly = CastOptions { safe: false, ..CastOptions::default() };
    Keys::encode(&cast_with_options(&given, plain, &strictly).ok()?).ok()
}

/// Reads `a=1,b=2;a=3,b=4`. A name or a value may be in quotes, within which two stand for one.
impl FromStr for Partitions {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        parse(text).ok_or_else(|| {
            Error::invalid(format!(
                "'{text}' is no list of partitions; write them as in 'a=1,b=2;a=3,b=4'"
            ))
        })
    }
}

fn parse(text: &str) -> Option<Partitions> {
    let (mut all, mut rest) = (vec![Vec::new()], text);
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

/// Takes a name or a value off the front of `rest`, and says whether it was in quotes.
fn word(rest: &mut &str) -> Option<(String, bool)> {
    let text = rest.trim_start();
    let Some(quote) = text.chars().next().filter(|first| QUOTES.contains(first)) else {
        let (word, after) = text.split_at(text.find([',', ';', '=']).unwrap_or(text.len()));
        *rest = after;
        return Some((word.trim_end().to_owned(), false)).filter(|(word, _)| !word.is_empty());
    };
    let (mut parts, mut after) = (Vec::new(), text);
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

/// `partition` as [`Partitions`] reads it, or `None` in a table that has no partition column.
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
