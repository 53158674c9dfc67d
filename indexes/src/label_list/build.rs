//! Groups a part's rows by their lists' elements.

use arrow::array::{Array, RecordBatch, UInt32Array};
use arrow::compute::take;
use fragmenta_filter::{Keys, Lists};
use fragmenta_format::{Error, Result};

use crate::postings::Groups;
use crate::sort;

pub(super) fn group_by_element(first: u32, part: &RecordBatch) -> Result<(Groups, usize)> {
    let column = part.column(0);
    let Lists { mut elements, spans } = Lists::of(column).map_err(Error::invalid)?;
    let nulls = column.nulls();
    let is_valid = |row: u32| nulls.is_none_or(|nulls| nulls.is_valid((row - first) as usize));
    let lists = || (first..).zip(&spans).filter(|(row, _)| is_valid(*row));

    // `owners` maps each element to its row. Only each list's first element is set, and a running maximum fills in
    // the rest. That avoids a branch on the lists' lengths, which are unpredictable.
    let count: usize = lists().map(|(_, span)| span.len()).sum();
    let mut owners = vec![0; count + 1];
    let (mut end, mut are_in_order) = (0, count == elements.len());
    for (row, span) in lists() {
        are_in_order &= span.start == end;
        owners[end] = row;
        end += span.len();
    }
    let mut owner = 0;
    for place in &mut owners {
        owner = owner.max(*place);
        *place = owner;
    }
    if !are_in_order {
        let places = lists().flat_map(|(_, span)| span.start as u32..span.end as u32);
        elements = take(&elements, &UInt32Array::from_iter_values(places), None)?;
    }
    let by_element = sort::group(Keys::encode(&elements).map_err(Error::invalid)?)?;
    let groups = by_element.map_rows(|element| Some(owners[element as usize]));
    let bytes = groups.bytes();
    Ok((groups, bytes))
}
