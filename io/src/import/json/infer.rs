//! Infers the columns of a JSON file from all of its objects.

use fragmenta::Result;
use fragmenta_format::limits;

use super::objects::Objects;
use super::text::{Json, Kind};
use crate::import::guess::{Guess, Members, is_missing, is_not_finite};
use crate::import::source::Source;

/// Counts the values of one key, to find a stray string in a column of another type.
#[derive(Default)]
struct Tally {
    key: String,
    texts: u64,
    others: u64,
    /// The first text, after its line number.
    first_text: Option<(u64, String)>,
}

pub(in crate::import) fn infer_columns(source: &Source<'_>) -> Result<Members> {
    let (mut all, mut tallies) = (Guess::Null, Vec::new());
    for batch in Objects::open(source, "checking types")? {
        for (line, object) in batch? {
            let guess = guess_of(object.json());
            guess.iter().for_each(|guess| all.merge(guess));
            match guess {
                Some(Guess::Struct(members)) if all.inner_fields() <= limits::COLUMNS => {
                    tally(&mut tallies, members, object.json(), line)
                }
                _ => {
                    let problem =
                        format!("the objects so far have more than {} keys", limits::COLUMNS);
                    return Err(source.error_at(line, problem));
                }
            }
        }
    }
    for Tally { key, texts, others, first_text } in tallies {
        if let Some((line, text)) = first_text.filter(|_| others > texts) {
            source.warn_of_outlier(line, &key, &text);
        }
    }
    Ok(if let Guess::Struct(members) = all { members } else { Members::new() })
}

/// Counts the `members` of `object`, which starts on `line`.
fn tally(tallies: &mut Vec<Tally>, members: Members, object: Json<'_>, line: u64) {
    for (position, (key, guess)) in members.into_iter().enumerate() {
        // Most objects list their keys in the same order.
        let mut candidates = [position].into_iter().chain(0..tallies.len());
        let tally =
            match candidates.find(|at| tallies.get(*at).is_some_and(|tally| tally.key == key)) {
                Some(known) => &mut tallies[known],
                None => tallies.push_mut(Tally { key, ..Tally::default() }),
            };
        match guess {
            Guess::Null | Guess::NullWord | Guess::NotFinite => {}
            Guess::Text if tally.texts > 0 => tally.texts += 1,
            Guess::Text => {
                let value = object.members().nth(position);
                tally.first_text = value.map(|(_, value)| (line, value.to_text().into_owned()));
                tally.texts = 1;
            }
            _ => tally.others += 1,
        }
    }
}

/// Guesses the type of `value`. Returns `None` as soon as it has more keys than a table can have columns.
fn guess_of(value: Json<'_>) -> Option<Guess> {
    Some(match value.kind() {
        Kind::Null => Guess::Null,
        Kind::Boolean => Guess::Boolean,
        Kind::Number => Guess::of_number(value.text()).unwrap_or(Guess::Text),
        Kind::String => match &*value.to_text() {
            text if is_not_finite(text) => Guess::NotFinite,
            text if is_missing(text) => Guess::NullWord,
            _ => Guess::Text,
        },
        Kind::Entry => Guess::Text,
        Kind::Array => {
            let mut all = Guess::Null;
            for item in value.entries() {
                all.merge(&guess_of(item)?);
                if matches!(&all, Guess::Struct(members) if members.len() > limits::COLUMNS) {
                    return None;
                }
            }
            Guess::List(Box::new(all))
        }
        Kind::Object => {
            let (mut members, mut fields) = (Members::new(), 0);
            for (key, member) in value.members() {
                let guess = guess_of(member)?;
                fields += 1 + guess.inner_fields();
                (fields <= limits::COLUMNS).then(|| members.push((key.into_owned(), guess)))?;
            }
            Guess::Struct(members)
        }
    })
}
