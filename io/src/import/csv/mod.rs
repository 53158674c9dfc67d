//! Imports CSV and TSV. A first pass finds the layout and analyses every value, and then the values are converted.
//!
//! The calling thread splits the text into values. Other threads analyse and convert them, each taking a column.

mod body;
mod column;
mod layout;
mod notation;
mod quoting;
mod records;

use std::cell::RefCell;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema};
use fragmenta::Result;
use fragmenta_format::counted;
use fragmenta_memory::Reservation;
use rayon::prelude::*;

use self::body::{Body, Texts, no_header_advice};
use self::column::{Ambiguity, Column, Interpretation};
use self::layout::Layout;
use self::notation::Notation;
use super::guess::{Guess, Members};
use super::options::QuoteEscape;
use super::schema::columns_for;
use super::source::Source;
use super::{Batches, parse};
use crate::formats::Format;
use crate::formulas::unescape;

/// Values are kept after the first pass while all work holds less than the memory limit divided by this number.
const KEPT_IN_MEMORY_LIMIT: usize = 8;

/// The result of the first pass over a file.
pub(super) struct Analysis {
    layout: Layout,
    /// Each column's position in a record, its name, and what its values showed.
    columns: Vec<(usize, String, Column)>,
    /// All values of the file, if they fit in memory and have not been converted yet.
    kept: RefCell<Option<(Vec<Texts>, Reservation)>>,
}

impl Analysis {
    /// Returns the analysis of `source`. Only the first call reads the file.
    fn of<'a>(source: &'a Source<'a>) -> Result<&'a Self> {
        if let Some(analysis) = source.analysis.get() {
            return Ok(analysis);
        }
        let analysis = match source.options.csv.quote_escape {
            Some(escape) => Self::with(source, escape)?,
            // Try doubled quotes, the standard, first. Fall back to backslashes only if that fails.
            None => Self::with(source, QuoteEscape::Double).or_else(|error| {
                let analysis = Self::with(source, QuoteEscape::Backslash).map_err(|_| error)?;
                source.note(format!(
                    "a backslash escapes the quotes inside a value ({})",
                    source.option("quote_escape")
                ));
                Ok::<_, fragmenta::Error>(analysis)
            })?,
        };
        Ok(source.analysis.get_or_init(|| analysis))
    }

    fn with(source: &Source<'_>, escape: QuoteEscape) -> Result<Self> {
        let layout = layout::find(source, escape)?;
        let options = &source.options.csv;
        let mut body = Body::open(source, &layout, "checking types")?;
        let notations = Notation::both(options.decimal, options.date_order);
        let mut seen: Vec<Column> = body.header.iter().map(|_| Column::new(notations)).collect();
        let memory = &source.context.memory;
        let mut kept = Some((Vec::new(), memory.reservation()));
        let mut next = body.next_batch();
        while let Some(texts) = next? {
            next = rayon::in_place_scope(|scope| {
                for (column, values) in seen.iter_mut().zip(&texts.columns) {
                    scope.spawn(|_| column.observe_all(values, &texts.lines));
                }
                body.next_batch()
            });
            kept.take_if(|(_, held)| {
                !held.grow_within(texts.bytes(), memory.limit() / KEPT_IN_MEMORY_LIMIT)
            });
            kept.iter_mut().zip([texts]).for_each(|((all, _), texts)| all.push(texts));
        }
        let escaped: u64 = seen.iter().map(|column| column.escaped_formulas).sum();
        if options.delimiter.is_none() && source.format == Format::Csv && layout.delimiter != b',' {
            source.note(format!(
                "the delimiter is {:?} ({})",
                char::from(layout.delimiter),
                source.option("delimiter")
            ));
        }
        let names = body.names();
        body.note_guesses(&layout, &names)?;
        if escaped > 0 && options.escape_formulas.is_none() {
            source.note(format!(
                "removed the apostrophe before {} ({}=false)",
                counted(escaped, "formula"),
                source.option("escape_formulas")
            ));
        }
        let named = names.into_iter().zip(seen).enumerate();
        let columns = named
            .filter(|(index, (_, column))| column.has_values || !body.header[*index].is_empty())
            .map(|(index, (name, column))| (index, name, column))
            .collect();
        Ok(Self { layout, columns, kept: RefCell::new(kept) })
    }

    /// Returns the interpretation to use for `column`, or else the value that makes the choice ambiguous.
    fn interpretation<'a>(&self, column: &'a Column) -> Result<&'a Interpretation, &'a Ambiguity> {
        let choice = match (column.better(), &column.ambiguity) {
            (None, Some(ambiguity)) => self.resolve(ambiguity).ok_or(ambiguity)?,
            (better, _) => better.unwrap_or(0),
        };
        Ok(&column.interpretations[choice])
    }

    /// Chooses a notation for an ambiguous column. The file's other date or number columns decide, if they agree.
    /// With no such columns, the delimiter can decide for a number: a comma-separated file has decimal points.
    fn resolve(&self, ambiguity: &Ambiguity) -> Option<usize> {
        let mut shown = self.columns.iter().filter_map(|(.., column)| {
            let choice = column.better()?;
            let guess = column.interpretations[choice].guess();
            matches!((guess, ambiguity.is_date), (Guess::Time(_), true) | (Guess::Number(_), false))
                .then_some(choice)
        });
        if let Some(first) = shown.next() {
            return shown.all(|choice| choice == first).then_some(first);
        }
        let is_standard = ambiguity.cell.1 == ambiguity.meanings[0];
        let has_points =
            self.layout.delimiter == b',' || (is_standard && self.layout.delimiter != b';');
        (!ambiguity.is_date && has_points).then_some(0)
    }
}

pub(super) fn infer_columns(source: &Source<'_>) -> Result<Members> {
    let analysis = Analysis::of(source)?;
    let field = |(_, name, column): &(usize, String, Column)| {
        // An ambiguity is reported in the second pass, and only if the column is not imported as text.
        let interpretation = analysis.interpretation(column).unwrap_or(&column.interpretations[0]);
        if let Some((line, text)) = interpretation.first_outlier() {
            source.warn_of_outlier(*line, name, text);
        }
        (name.clone(), interpretation.guess())
    };
    Ok(analysis.columns.iter().map(field).collect())
}

/// Checks that all `part-` files have the same header. If they differ, their first lines are probably rows.
pub(super) fn check_parts(sources: &[Source<'_>]) -> Result<()> {
    let parts = sources
        .iter()
        .filter(|source| source.is_part() && source.options.csv.header_line.is_none());
    let mut parts = parts.filter_map(|source| {
        Some((
            source,
            source
                .analysis
                .get()?
                .columns
                .iter()
                .map(|(_, name, _)| name)
                .collect::<Vec<&String>>(),
        ))
    });
    let Some((first, names)) = parts.next() else { return Ok(()) };
    match parts.find(|(_, others)| *others != names) {
        Some((other, _)) => Err(other.error(format!(
            "its header differs from that of {}; {}",
            first.name,
            no_header_advice(other)
        ))),
        None => Ok(()),
    }
}

pub(super) fn read<'a>(source: &'a Source<'a>, table: &Schema) -> Result<Batches<'a>> {
    let analysis = Analysis::of(source)?;
    let schema = columns_for(analysis.columns.iter().map(|(_, name, _)| name.as_str()), table)
        .map_err(|cause| source.error(cause))?;
    let plan = |((index, _, column), field): (&(usize, String, Column), &Arc<Field>)| {
        Ok((*index, notation_for(source, analysis, column, field)?))
    };
    let plans: Vec<(usize, Option<Notation>)> =
        analysis.columns.iter().zip(schema.fields()).map(plan).collect::<Result<_>>()?;

    let unescapes = source.options.csv.escape_formulas.unwrap_or(true);
    let typed = move |Texts { columns, lines }: Texts| {
        let convert = |((index, notation), field): (&(usize, Option<Notation>), &Arc<Field>)| {
            let texts =
                if unescapes { unescaped(&columns[*index]) } else { columns[*index].clone() };
            parse::read_or_find_bad_row(texts.len(), |rows| {
                values_of(&texts.slice(rows.start, rows.len()), *notation, field)
            })
            .map_err(|row| {
                let value = texts.is_valid(row).then(|| format!("'{}'", texts.value(row)));
                (lines[row], parse::mismatch_message(field, value))
            })
        };
        let converted: Vec<_> = plans.par_iter().zip(&schema.fields()[..]).map(convert).collect();
        let converted = converted.into_iter().collect::<Result<_, _>>();
        let converted = converted.map_err(|(line, cause)| source.error_at(line, cause))?;
        Ok(RecordBatch::try_new(schema.clone(), converted)?)
    };
    if let Some((kept, mut held)) = analysis.kept.take() {
        let metadata = source.file().and_then(|file| file.metadata());
        let size = metadata.map_err(|cause| source.io_error(cause))?.len();
        let count = kept.len() as u64;
        return Ok(Box::new(kept.into_iter().zip(1..).map(move |(texts, number)| {
            source.context.monitor.check()?;
            held.resize(held.bytes() - texts.bytes());
            source.context.report("importing", size * number / count, size);
            typed(texts)
        })));
    }
    let mut body = Body::open(source, &analysis.layout, "importing")?;
    let batches = std::iter::from_fn(move || body.next_batch().transpose());
    Ok(Box::new(batches.map(move |batch| batch.and_then(&typed))))
}

/// Returns the notation in which to read `column` as `field`, or `None` if its values need no normalising.
fn notation_for(
    source: &Source<'_>,
    analysis: &Analysis,
    column: &Column,
    field: &Field,
) -> Result<Option<Notation>> {
    let (name, to) = (field.name(), field.data_type());
    if !parse::has_notations(to) {
        return Ok(None);
    }
    let interpretation =
        analysis.interpretation(column).map_err(|Ambiguity { cell: (line, text), meanings, is_date }| {
            let [one, other] = meanings;
            let (option, first, second) = match is_date {
                true => (source.option("date_order"), "mdy", "dmy"),
                false => (source.option("decimal"), "point", "comma"),
            };
            source.error_at(
                *line,
                format!(
                    "'{text}' in column '{name}' may be {one} or {other}; give {option} {first} or {option} {second}"
                ),
            )
        })?;
    if let Some((text, meaning)) = &interpretation.example {
        let types = source.option("types");
        let options = match to {
            DataType::Boolean => types,
            _ if to.is_temporal() => format!("{}, {types}", source.option("date_order")),
            _ => format!("{}, {types}", source.option("decimal")),
        };
        source.note(format!("in column '{name}', '{text}' is {meaning} ({options})"));
    }
    Ok((!interpretation.is_standard).then_some(interpretation.notation))
}

/// Removes the apostrophes that escape spreadsheet formulas.
fn unescaped(texts: &StringArray) -> StringArray {
    match memchr::memchr(b'\'', texts.value_data()) {
        Some(_) => {
            texts.iter().map(|text| text.map(|text| unescape(text).unwrap_or(text))).collect()
        }
        None => texts.clone(),
    }
}

fn values_of(texts: &StringArray, notation: Option<Notation>, field: &Field) -> Option<ArrayRef> {
    let Some(notation) = notation else { return parse::parse(texts, field) };
    let standard =
        texts.iter().map(|text| text.map_or(Some(None), |text| notation.standard(text).map(Some)));
    parse::parse(&standard.collect::<Option<StringArray>>()?, field)
}
