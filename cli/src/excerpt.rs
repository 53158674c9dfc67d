//! Shows the place in a script that an error is about.

use console::measure_text_width;

use crate::terminal::escape_controls;

/// The characters that are shown on each side of the place.
const MARGIN: usize = 50;

/// Returns the line of `script` that `message` is about, with a caret under the place, if the place is known.
pub(crate) fn excerpt(script: &str, message: &str) -> Option<String> {
    let (number, column) = stated_place(message).or_else(|| place_of_name(script, message))?;
    // The line may have a password that was typed by mistake.
    let line = script
        .lines()
        .nth(number.checked_sub(1)?)
        .filter(|line| !line.to_lowercase().contains("password"))?;
    let line = Vec::from_iter(line.replace('\t', " ").chars());
    let (before, after) = line.split_at(column.checked_sub(1)?.min(line.len()));
    let shown = |part: &[char]| escape_controls(&String::from_iter(part));
    let cut = |part: &[char]| if part.len() > MARGIN { "…" } else { "" };
    let start = format!(
        "LINE {number}: {}{}",
        cut(before),
        shown(&before[before.len().saturating_sub(MARGIN)..])
    );
    let end = shown(&after[..after.len().min(MARGIN)]) + cut(after);
    Some(format!("{start}{end}\n{}^", " ".repeat(measure_text_width(&start))))
}

/// Returns the line and the column that a syntax error ends with. Both count from 1.
fn stated_place(message: &str) -> Option<(usize, usize)> {
    let (line, column) = message.rsplit_once("Line: ")?.1.split_once(", Column: ")?;
    Some((line.parse().ok()?, column.trim_end_matches(|c: char| !c.is_ascii_digit()).parse().ok()?))
}

/// If the error is about an unknown name that occurs exactly once in the script, returns that name's line and column.
fn place_of_name(script: &str, message: &str) -> Option<(usize, usize)> {
    let is_part = |c: char| c.is_alphanumeric() || c == '_';
    let name = match message.split_once("' does not exist") {
        Some((start, _)) => start.rsplit_once('\'')?.1,
        None => ["No field named ", "Invalid function "]
            .iter()
            .find_map(|start| message.split_once(start))?
            .1
            .split_whitespace()
            .next()?,
    };
    let name = name.split(|c| !is_part(c)).rfind(|part| !part.is_empty())?.to_ascii_lowercase();
    let script = script.to_ascii_lowercase();
    let mut starts = script.match_indices(&name).map(|(start, _)| start).filter(|start| {
        !script[..*start].ends_with(is_part) && !script[start + name.len()..].starts_with(is_part)
    });
    let before = &script[..starts.next().filter(|_| starts.next().is_none())?];
    Some((before.matches('\n').count() + 1, before.rsplit('\n').next()?.chars().count() + 1))
}
