//! CSV and TSV. A first pass studies every value, and a second reads them.

mod body;
mod column;
mod layout;
mod quoting;
mod records;
mod spelling;

use std::sync::Arc;

use crate::formats::Format;
use crate::formulas::unescape;
use arrow::array::{Array, ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema};
use fragmenta::Result;

use self::body::{Body, NO_HEADER, Texts};
use self::column::{Column, Doubt, Reading};
use self::layout::Layout;
use self::spelling::Spelling;
use super::guess::{Guess, Members};
use super::options::QuoteEscape;
use super::schema::columns_for;
use super::source::Source;
use super::{Batches, parse};
use crate::import::report::count;

/// What the first pass has found.
pub(super) struct Study {
    layout: Layout,
    /// Each has its place in a record, and its name.
    columns: Vec<(usize, String, Column)>,
}

impl Study {
    /// The file is studied once, however often this is called.
    fn of<'a>(source: &'a Source<'a>) -> Result<&'a Self> {
        if let Some(study) = source.study.get() {
            return Ok(study);
        }
        let study = match source.options.csv.quote_escape {
            Some(escape) => Self::with(source, escape)?,
            // A file that can be read in the standard way is.
            None => Self::with(source, QuoteEscape::Double).or_else(|error| {
                let study = Self::with(source, QuoteEscape::Backslash).map_err(|_| error)?;
                source.note("a backslash escapes the quotes inside a value (--quote-escape)");
                Ok::<_, fragmenta::Error>(study)
            })?,
        };
        Ok(source.study.get_or_init(|| study))
    }

    fn with(source: &Source<'_>, escape: QuoteEscape) -> Result<Self> {
        let (layout, options) = (layout::find(source, escape)?, &source.options.csv);
        let mut escaped = 0;
        let mut body = Body::open(source, &layout, "checking types")?;
        let spellings = Spelling::both(options.decimal, options.date_order);
        let mut seen: Vec<Column> = body.header.iter().map(|_| Column::new(spellings)).collect();
        while let Some(Texts { columns, lines }) = body.next_batch()? {
            for (column, texts) in seen.iter_mut().zip(columns) {
                let cells =
                    texts.iter().zip(&lines).filter_map(|(text, line)| Some((text?, *line)));
                for (text, line) in cells {
                    // An escaped value is text, and is seen with its apostrophe.
                    column.see(text, line);
                    escaped += u64::from(unescape(text).is_some());
                }
            }
        }
        if options.delimiter.is_none() && source.format == Format::Csv && layout.delimiter != b',' {
            source
                .note(format!("the delimiter is {:?} (--delimiter)", char::from(layout.delimiter)));
        }
        let names = body.names();
        body.note_guesses(&layout, &names)?;
        if escaped > 0 && options.escape_formulas.is_none() {
            source.note(format!(
                "removed the apostrophe before {} (--escape-formulas=false)",
                count(escaped, "formula")
            ));
        }
        let named = names.into_iter().zip(seen).enumerate();
        let columns = named
            .filter(|(at, (_, column))| column.has_values || !body.header[*at].is_empty())
            .map(|(at, (name, column))| (at, name, column))
            .collect();
        Ok(Self { layout, columns })
    }

    /// The spelling that a column is in, or the value that leaves that open.
    fn reading<'a>(&self, column: &'a Column) -> Result<&'a Reading, &'a Doubt> {
        let place = match (column.better(), &column.doubt) {
            (None, Some(doubt)) => self.settle(doubt).ok_or(doubt)?,
            (better, _) => better.unwrap_or(0),
        };
        Ok(&column.readings[place])
    }

    /// By the file's other columns of the same kind, or else by what goes with its delimiter.
    fn settle(&self, doubt: &Doubt) -> Option<usize> {
        let mut shown = self.columns.iter().filter_map(|(.., column)| {
            let place = column.better()?;
            let own = column.readings[place].guess();
            matches!((own, doubt.is_date), (Guess::Time(_), true) | (Guess::Number(_), false))
                .then_some(place)
        });
        if let Some(first) = shown.next() {
            return shown.all(|place| place == first).then_some(first);
        }
        let is_standard = doubt.cell.1 == doubt.meanings[0];
        let has_points =
            self.layout.delimiter == b',' || (is_standard && self.layout.delimiter != b';');
        (!doubt.is_date && has_points).then_some(0)
    }
}

pub(super) fn infer_columns(source: &Source<'_>) -> Result<Members> {
    let study = Study::of(source)?;
    let field = |(_, name, column): &(usize, String, Column)| {
        // A doubt is raised when the column is read, unless by then it is text.
        let reading = study.reading(column).unwrap_or(&column.readings[0]);
        let is_given = source.options.types.iter().any(|(given, _)| given == name);
        if let Some((line, text)) = reading.stray().filter(|_| !is_given) {
            source.warn_at(
                *line,
                format!("'{text:.100}' makes column '{name}' text, which most of it is not (--null, --type)"),
            );
        }
        (name.clone(), reading.guess())
    };
    Ok(study.columns.iter().map(field).collect())
}

/// The parts of one Spark job have the same header, if they have any.
pub(super) fn check_parts(sources: &[Source<'_>]) -> Result<()> {
    let parts = sources
        .iter()
        .filter(|source| source.is_part() && source.options.csv.header_line.is_none());
    let mut parts = parts.filter_map(|source| {
        Some((
            source,
            source.study.get()?.columns.iter().map(|(_, name, _)| name).collect::<Vec<&String>>(),
        ))
    });
    let Some((first, names)) = parts.next() else { return Ok(()) };
    match parts.find(|(_, others)| *others != names) {
        Some((other, _)) => {
            Err(other.error(format!("its header is not that of {}; {NO_HEADER}", first.name)))
        }
        None => Ok(()),
    }
}

pub(super) fn read<'a>(source: &'a Source<'a>, table: &Schema) -> Result<Batches<'a>> {
    let study = Study::of(source)?;
    let schema = columns_for(study.columns.iter().map(|(_, name, _)| name.as_str()), table)
        .map_err(|cause| source.error(cause))?;
    let plan = |((at, _, column), field): (&(usize, String, Column), &Arc<Field>)| {
        Ok((*at, spelling_for(source, study, column, field)?))
    };
    let plans: Vec<(usize, Option<Spelling>)> =
        study.columns.iter().zip(schema.fields()).map(plan).collect::<Result<_>>()?;

    let unescapes = source.options.csv.escape_formulas.unwrap_or(true);
    let typed = move |Texts { columns, lines }: Texts| {
        let columns = plans.iter().zip(schema.fields()).map(|((at, spelling), field)| {
            let texts = if unescapes { unescaped(&columns[*at]) } else { columns[*at].clone() };
            parse::or_blame(texts.len(), |rows| {
                values_of(&texts.slice(rows.start, rows.len()), *spelling, field)
            })
            .map_err(|row| {
                let value = texts.is_valid(row).then(|| format!("'{}'", texts.value(row)));
                source.error_at(lines[row], parse::misfit(field, value))
            })
        });
        Ok(RecordBatch::try_new(schema.clone(), columns.collect::<Result<_>>()?)?)
    };
    let mut body = Body::open(source, &study.layout, "importing")?;
    let batches = std::iter::from_fn(move || body.next_batch().transpose());
    Ok(Box::new(batches.map(move |batch| batch.and_then(&typed))))
}

/// The spelling of a column that is read as `field`, unless its values need no change.
fn spelling_for(
    source: &Source<'_>,
    study: &Study,
    column: &Column,
    field: &Field,
) -> Result<Option<Spelling>> {
    let (name, to) = (field.name(), field.data_type());
    if !parse::has_spellings(to) {
        return Ok(None);
    }
    let reading =
        study.reading(column).map_err(|Doubt { cell: (line, text), meanings, is_date }| {
            let [one, other] = meanings;
            let [its, others] = match is_date {
                true => ["--date-order mdy", "--date-order dmy"],
                false => ["--decimal point", "--decimal comma"],
            };
            source.error_at(
                *line,
                format!(
                    "'{text}' in column '{name}' may be {one} or {other}; give {its} or {others}"
                ),
            )
        })?;
    if let Some((text, meaning)) = &reading.example {
        let flags = match to {
            DataType::Boolean => "--type",
            _ if to.is_temporal() => "--date-order, --type",
            _ => "--decimal, --type",
        };
        source.note(format!("in column '{name}', '{text}' is {meaning} ({flags})"));
    }
    Ok((!reading.is_standard).then_some(reading.spelling))
}

/// `texts` without the apostrophes that keep a spreadsheet from running them.
fn unescaped(texts: &StringArray) -> StringArray {
    match memchr::memchr(b'\'', texts.value_data()) {
        Some(_) => {
            texts.iter().map(|text| text.map(|text| unescape(text).unwrap_or(text))).collect()
        }
        None => texts.clone(),
    }
}

fn values_of(texts: &StringArray, spelling: Option<Spelling>, field: &Field) -> Option<ArrayRef> {
    let Some(spelling) = spelling else { return parse::parse(texts, field) };
    let standard =
        texts.iter().map(|text| text.map_or(Some(None), |text| spelling.standard(text).map(Some)));
    parse::parse(&standard.collect::<Option<StringArray>>()?, field)
}
