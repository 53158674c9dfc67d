//! Formats any Arrow value as JSON, or as plain text.

use std::collections::HashSet;
use std::ops::Range;

use arrow::array::{Array, AsArray, OffsetSizeTrait};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Fields};
use arrow::error::ArrowError;
use arrow::util::display::{ArrayFormatter, FormatOptions};

type Result<T> = std::result::Result<T, ArrowError>;
/// Maps a row of a list or map array to the range of its items.
type Extents<'a> = Box<dyn Fn(usize) -> Range<usize> + 'a>;

/// A formatter for the values of one array.
pub(super) struct Cells<'a> {
    nulls: Option<NullBuffer>,
    shape: Shape<'a>,
}

enum Shape<'a> {
    /// Numbers and booleans. Arrow's text for them is valid JSON, except for NaN and the infinities.
    Bare(ArrayFormatter<'a>),
    Quoted(ArrayFormatter<'a>),
    List(Extents<'a>, Box<Cells<'a>>),
    Map(Extents<'a>, Box<[Cells<'a>; 2]>),
    Struct(Vec<(String, Cells<'a>)>),
}

impl<'a> Cells<'a> {
    pub(super) fn new(array: &'a dyn Array) -> Result<Self> {
        fn between<O: OffsetSizeTrait>(offsets: &[O]) -> Extents<'_> {
            Box::new(|row| offsets[row].as_usize()..offsets[row + 1].as_usize())
        }
        fn viewed<'a, O: OffsetSizeTrait>(starts: &'a [O], sizes: &'a [O]) -> Extents<'a> {
            Box::new(|row| starts[row].as_usize()..(starts[row] + sizes[row]).as_usize())
        }
        let list = |extents: Extents<'a>, items: &'a dyn Array| {
            Self::new(items).map(|items| Shape::List(extents, Box::new(items)))
        };
        let formatter =
            || ArrayFormatter::try_new(array, &FormatOptions::new().with_display_error(false));
        let shape = match array.data_type() {
            DataType::List(_) => {
                list(between(array.as_list::<i32>().offsets()), array.as_list::<i32>().values())?
            }
            DataType::LargeList(_) => {
                list(between(array.as_list::<i64>().offsets()), array.as_list::<i64>().values())?
            }
            DataType::ListView(_) => {
                let lists = array.as_list_view::<i32>();
                list(viewed(lists.offsets(), lists.sizes()), lists.values())?
            }
            DataType::LargeListView(_) => {
                let lists = array.as_list_view::<i64>();
                list(viewed(lists.offsets(), lists.sizes()), lists.values())?
            }
            DataType::FixedSizeList(_, size) => {
                let size = *size as usize;
                list(
                    Box::new(move |row| row * size..(row + 1) * size),
                    array.as_fixed_size_list().values(),
                )?
            }
            DataType::Map(..) => {
                let map = array.as_map();
                Shape::Map(
                    between(map.offsets()),
                    Box::new([Self::new(map.keys())?, Self::new(map.values())?]),
                )
            }
            DataType::Struct(fields) => {
                let columns = array
                    .as_struct()
                    .columns()
                    .iter()
                    .map(|column| Self::new(column))
                    .collect::<Result<Vec<Self>>>()?;
                Shape::Struct(keys(fields).into_iter().zip(columns).collect())
            }
            other if other.is_numeric() || *other == DataType::Boolean => Shape::Bare(formatter()?),
            _ => Shape::Quoted(formatter()?),
        };
        Ok(Self { nulls: array.logical_nulls(), shape })
    }

    fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// Returns the value at `row` as unquoted text, or `None` for NULL. A nested value is formatted as JSON.
    pub(super) fn plain(&self, row: usize) -> Result<Option<String>> {
        let mut text = String::new();
        match &self.shape {
            _ if self.is_null(row) => return Ok(None),
            Shape::Bare(formatter) | Shape::Quoted(formatter) => {
                formatter.value(row).write(&mut text)?
            }
            _ => self.write(row, &mut text)?,
        }
        Ok(Some(text))
    }

    /// Appends the value at `row` to `out`, as JSON.
    pub(super) fn write(&self, row: usize, out: &mut String) -> Result<()> {
        match &self.shape {
            _ if self.is_null(row) => out.push_str("null"),
            Shape::Bare(formatter) => match formatter.value(row).try_to_string()?.as_str() {
                // JSON has no such numbers. Write them as strings, since `null` would lose the value.
                word @ ("NaN" | "inf" | "-inf") => out.push_str(&quoted(word)),
                number => out.push_str(number),
            },
            Shape::Quoted(formatter) => {
                out.push_str(&quoted(&formatter.value(row).try_to_string()?))
            }
            Shape::List(extents, items) => {
                write_each(['[', ']'], extents(row), out, |item, out| items.write(item, out))?
            }
            Shape::Map(extents, entries) => {
                let mut seen = HashSet::new();
                write_each(['{', '}'], extents(row), out, |entry, out| {
                    let key = quoted(&entries[0].plain(entry)?.unwrap_or_default());
                    out.extend([&key, ":"]);
                    // A reader would keep only one of the two values.
                    if let Some(key) = seen.replace(key) {
                        let message =
                            format!("a map has the key {key} twice, which JSON cannot hold");
                        return Err(ArrowError::JsonError(message));
                    }
                    entries[1].write(entry, out)
                })?
            }
            Shape::Struct(members) => write_object(members, row, out)?,
        }
        Ok(())
    }
}

fn write_object(members: &[(String, Cells<'_>)], row: usize, out: &mut String) -> Result<()> {
    write_each(['{', '}'], 0..members.len(), out, |member, out| {
        out.extend([&members[member].0, ":"]);
        members[member].1.write(row, out)
    })
}

fn write_each(
    brackets: [char; 2],
    items: Range<usize>,
    out: &mut String,
    mut write: impl FnMut(usize, &mut String) -> Result<()>,
) -> Result<()> {
    out.push(brackets[0]);
    for item in items.clone() {
        out.extend((item > items.start).then_some(','));
        write(item, out)?;
    }
    out.push(brackets[1]);
    Ok(())
}

/// Returns the field names as JSON strings. A repeated name gets a numeric suffix, since readers drop duplicate keys.
pub(super) fn keys(fields: &Fields) -> Vec<String> {
    let mut used = HashSet::new();
    let mut unique = |name: &String| {
        let numbered = (2..)
            .map(|number| format!("{name}_{number}"))
            .filter(|other| fields.find(other).is_none());
        std::iter::once(name.clone())
            .chain(numbered)
            .find(|name| used.insert(name.clone()))
            .unwrap_or_default()
    };
    fields.iter().map(|field| quoted(&unique(field.name()))).collect()
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
