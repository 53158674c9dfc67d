//! Chooses the passage of a text to show.

use std::collections::HashMap;
use std::ops::Range;

use super::matches::Found;

/// Returns the bytes of the passage of at most `max_length` characters that has the most different matches, and then
/// the most matches. The first wins a tie. The passage is cut at white space, if it has any around its matches.
pub(super) fn best(text: &str, found: &[Found], max_length: usize) -> Range<usize> {
    let offsets = Vec::from_iter(text.char_indices().map(|(offset, _)| offset).chain([text.len()]));
    let length = offsets.len() - 1;
    if length <= max_length {
        return 0..text.len();
    }
    let letter_at = |offset: usize| offsets.partition_point(|start| *start < offset);
    let spans = found.iter().map(|found| letter_at(found.span.start)..letter_at(found.span.end));
    let core = densest(&Vec::from_iter(spans), found, max_length);

    let start = core.start.saturating_sub((max_length - core.len()) / 2).min(length - max_length);
    let (mut start, mut end) = (offsets[start], offsets[start + max_length]);
    let core = offsets[core.start]..offsets[core.end];
    if start > 0 && !text[..start].ends_with(char::is_whitespace) {
        start += text[start..core.start].find(char::is_whitespace).unwrap_or(0);
    }
    if end < text.len() && !text[end..].starts_with(char::is_whitespace) {
        end = text[core.end..end].rfind(char::is_whitespace).map_or(end, |at| core.end + at);
    }
    start = core.start - text[start..core.start].trim_start().len();
    start..core.end + text[core.end..end].trim_end().len()
}

/// Returns the characters from the first to the last match of the best passage. `spans` has those of each match.
fn densest(spans: &[Range<usize>], found: &[Found], max_length: usize) -> Range<usize> {
    let mut best = ((0, 0), 0..0);
    let mut counts = HashMap::<usize, usize>::new();
    let mut next = 0;
    for (first, span) in spans.iter().enumerate() {
        let limit = span.start + max_length;
        while next == first || spans.get(next).is_some_and(|other| other.end <= limit) {
            *counts.entry(found[next].wanted).or_default() += 1;
            next += 1;
        }
        let worth = (counts.len(), next - first);
        if worth > best.0 {
            best = (worth, span.start..spans[next - 1].end.max(span.end).min(limit));
        }
        let leaving = found[first].wanted;
        if let Some(count @ 2..) = counts.remove(&leaving) {
            counts.insert(leaving, count - 1);
        }
    }
    best.1
}
