//! Chooses the passage of a text to show.

use std::collections::HashMap;
use std::ops::Range;

use super::matches::Occurrence;

/// Returns the byte range of the best passage of at most `max_length` characters. Passages rank by their number of
/// distinct targets, then by their number of matches, and then by starting earlier. The passage is cut at white space,
/// unless that would cut off a match.
pub(super) fn best(text: &str, found: &[Occurrence], max_length: usize) -> Range<usize> {
    let offsets = Vec::from_iter(text.char_indices().map(|(offset, _)| offset).chain([text.len()]));
    let length = offsets.len() - 1;
    if length <= max_length {
        return 0..text.len();
    }
    let letter_at = |offset: usize| offsets.partition_point(|start| *start < offset);
    let spans = found.iter().map(|found| letter_at(found.span.start)..letter_at(found.span.end));
    let matched = densest(&Vec::from_iter(spans), found, max_length);

    let start =
        matched.start.saturating_sub((max_length - matched.len()) / 2).min(length - max_length);
    let (mut start, mut end) = (offsets[start], offsets[start + max_length]);
    let matched = offsets[matched.start]..offsets[matched.end];
    if start > 0 && !text[..start].ends_with(char::is_whitespace) {
        start += text[start..matched.start].find(char::is_whitespace).unwrap_or(0);
    }
    if end < text.len() && !text[end..].starts_with(char::is_whitespace) {
        end = text[matched.end..end].rfind(char::is_whitespace).map_or(end, |at| matched.end + at);
    }
    start = matched.start - text[start..matched.start].trim_start().len();
    start..matched.end + text[matched.end..end].trim_end().len()
}

/// Returns the range from the first to the last match of the best passage. `spans` holds each match's range. Both
/// count characters.
fn densest(spans: &[Range<usize>], found: &[Occurrence], max_length: usize) -> Range<usize> {
    let mut best = ((0, 0), 0..0);
    let mut counts = HashMap::<usize, usize>::new();
    let mut next = 0;
    for (first, span) in spans.iter().enumerate() {
        let limit = span.start + max_length;
        while next == first || spans.get(next).is_some_and(|other| other.end <= limit) {
            *counts.entry(found[next].target).or_default() += 1;
            next += 1;
        }
        let score = (counts.len(), next - first);
        if score > best.0 {
            best = (score, span.start..spans[next - 1].end.max(span.end).min(limit));
        }
        let leaving = found[first].target;
        if let Some(count @ 2..) = counts.remove(&leaving) {
            counts.insert(leaving, count - 1);
        }
    }
    best.1
}
