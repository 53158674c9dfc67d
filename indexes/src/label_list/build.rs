//! Groups a part's rows by their lists' elements.

use arrow::array::{Array, RecordBatch, UInt32Array};
use arrow::compute::take;
use fragmenta_filter::{Keys, Lists};
use fragmenta_format::{Error, Result};

use crate::postings::Groups;
use crate::sort;

pub(super) fn digest(first: u32, part: &RecordBatch) -> Result<(Groups, usize)> {
    let column = part.column(0);
    let Lists { mut elements, spans } = Lists::of(column).map_err(Error::invalid)?;
    let lists = || (first..).zip(&spans).filter(|(row, _)| column.is_valid((row - first) as usize));

    let mut owners = Vec::with_capacity(elements.len());
    let mut are_in_order = true;
    for (row, span) in lists() {
        are_in_order &= span.start == owners.len();
        owners.resize(owners.len() + span.len(), row);
    }
    if !are_in_order || owners.len() != elements.len() {
        let places = lists().flat_map(|(_, span)| span.start as u32..span.end as u32);
        elements = take(&elements, &UInt32Array::from_iter_values(places), None)?;
    }
    let by_element = sort::group(Keys::encode(&elements).map_err(Error::invalid)?)?;
    let groups = by_element.map_rows(|element| Some(owners[element as usize]));
    let bytes = groups.bytes();
    Ok((groups, bytes))
}
