//! The rows that a read asks for.

use fragmenta_coverage::Span;

/// Some positions in a file, in ascending order.
#[derive(Clone, Debug)]
pub(in crate::layers) enum Rows<'a> {
    Span(Span),
    At(&'a [u32]),
}

impl Rows<'_> {
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Span(span) => span.len(),
            Self::At(positions) => positions.len(),
        }
    }

    /// The span from the first row to the last, or `None` if there are no rows.
    pub(super) fn extent(&self) -> Option<Span> {
        match self {
            Self::Span(span) => (!span.is_empty()).then(|| span.clone()),
            Self::At(positions) => Some(*positions.first()?..positions.last()?.saturating_add(1)),
        }
    }

    /// Removes and returns the rows before `end`.
    pub(super) fn take_before(&mut self, end: u32) -> Self {
        match self {
            Self::Span(span) => {
                let cut = end.clamp(span.start, span.end);
                Self::Span(std::mem::replace(&mut span.start, cut)..cut)
            }
            Self::At(positions) => {
                let (before, rest) = positions.split_at(positions.partition_point(|at| *at < end));
                *positions = rest;
                Self::At(before)
            }
        }
    }

    /// Appends the value of each row to `out`. `values` starts with the value of the row `first`.
    pub(super) fn pick<T: Copy, U>(
        &self,
        first: u32,
        values: &[T],
        out: &mut Vec<U>,
        convert: impl Fn(T) -> U,
    ) {
        match self {
            Self::Span(span) => {
                let wanted = &values[(span.start - first) as usize..(span.end - first) as usize];
                out.extend(wanted.iter().map(|value| convert(*value)));
            }
            Self::At(positions) => {
                out.extend(positions.iter().map(|at| convert(values[(at - first) as usize])));
            }
        }
    }
}
