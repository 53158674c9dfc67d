//! Writes a segment: pages in key order, a page of NULL rows, and a root over them.

use fragmenta_format::{KeyBounds, Result};

use super::{Directory, Layout, Sorted, drain};
use crate::bounds::rounded;
use crate::{Job, Written};

impl Sorted<'_> {
    /// Writes a segment whose keys are grams or list elements. It records no bounds, because they would not bound the
    /// indexed values.
    pub(crate) fn write_terms(self, job: Job<'_>) -> Result<Vec<Written>> {
        Ok(vec![self.write(Layout::Sets, job)?.file.into()])
    }

    pub(crate) fn write(self, layout: Layout, job: Job<'_>) -> Result<Written> {
        let mut out = (job.create)()?;
        let mut root = Directory { rows: self.rows, ..Directory::default() };
        drain(self.run, |groups| {
            layout.encode(groups, |page, span| {
                let keys = groups.keys_of(span.clone());
                [keys.start, keys.end - 1]
                    .into_iter()
                    .for_each(|key| root.bounds.push(groups.keys.get(key)));
                root.counts.push(span.len() as u32);
                out.write(page)
            })
        })?;
        let has_null = !self.nulls.is_empty();
        out.write(&self.nulls.encode())?;
        let bound = |index: usize| root.bounds.get(index).to_vec();
        let range = root.bounds.len().checked_sub(1).map(|last| rounded(&bound(0), &bound(last)));
        let bounds = Some(KeyBounds { has_null, range });
        Ok(Written { bounds, ..out.finish(&root.encode())?.into() })
    }
}
