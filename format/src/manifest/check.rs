//! Checks the invariants of a manifest.

use std::collections::HashSet;
use std::sync::Arc;

use crate::{Counters, FormatError, Fragment, Manifest, Segment};

impl Manifest {
    /// Checks every invariant that needs no I/O. This takes time in proportion to the whole table,
    /// whereas [`apply`](Self::apply) checks only what an edit touches.
    pub fn check(&self) -> Result<(), FormatError> {
        self.check_definitions()?;
        self.check_locations()?;
        let fragments: Vec<&Arc<Fragment>> = self.fragments.iter().collect();
        fragments.iter().try_for_each(|fragment| check_fragment(fragment, &self.counters))?;
        FormatError::ensure(
            fragments.windows(2).all(|pair| pair[0].precedes(pair[1])),
            "its fragments are out of order",
        )?;
        let ids: HashSet<_> = fragments.iter().map(|fragment| fragment.id).collect();
        FormatError::ensure(ids.len() == fragments.len(), "two fragments share an id")?;
        let live: u64 = fragments.iter().map(|fragment| fragment.live_count()).sum();
        FormatError::ensure(live == self.fragments.live().len(), "two fragments share a row")?;
        for index in &self.indexes {
            for (position, segment) in index.segments.iter().enumerate() {
                check_segment(segment, &index.segments[..position])?;
                FormatError::ensure(
                    segment.built.last() < self.counters.row,
                    "a segment has a row id that was never allocated",
                )?;
            }
        }
        Ok(())
    }

    pub(crate) fn check_locations(&self) -> Result<(), FormatError> {
        let mut segments = self.indexes.iter().flat_map(|index| &index.segments);
        segments.try_for_each(|segment| self.check_location(segment))
    }

    pub(super) fn check_location(&self, segment: &Segment) -> Result<(), FormatError> {
        FormatError::ensure(
            segment.file.base.as_ref().is_none_or(|base| self.locations.contains(base)),
            "a segment is outside the table's locations",
        )
    }

    pub(crate) fn check_definitions(&self) -> Result<(), FormatError> {
        FormatError::ensure(
            self.schema.ids().iter().all(|id| *id < self.counters.field),
            "a field's id was never allocated",
        )?;
        let mut computed = self
            .computed
            .iter()
            .flat_map(|column| column.generator.inputs().iter().chain([&column.field]));
        FormatError::ensure(
            computed.all(|id| self.schema.by_id(*id).is_some()),
            "a computed column, or its input, is not in the table",
        )?;
        self.indexes.iter().try_for_each(|index| {
            FormatError::ensure(
                index.id < self.counters.index,
                "an index's id was never allocated",
            )?;
            let has_keys =
                index.definition.fields().all(|field| self.schema.by_id(field).is_some());
            FormatError::ensure(
                has_keys && !index.definition.keys.is_empty(),
                "an index's key is not in the table",
            )
        })
    }
}

pub(super) fn check_fragment(fragment: &Fragment, counters: &Counters) -> Result<(), FormatError> {
    FormatError::ensure(
        fragment.id < counters.fragment && fragment.rows.last() < counters.row,
        "a fragment has ids that were never allocated",
    )?;
    FormatError::ensure(
        fragment.deleted.is_subset(fragment.rows.set()),
        "a fragment's deleted rows are not all in the fragment",
    )?;
    FormatError::ensure(fragment.live_count() > 0, "a fragment has no live row")?;
    fragment.layers.iter().try_for_each(|layer| {
        FormatError::ensure(
            layer.rows.count() == layer.data.rows,
            "a layer's row ids do not match its number of rows",
        )?;
        FormatError::ensure(
            layer.data.fields.iter().all(|field| *field < counters.field),
            "a layer has a field id that was never allocated",
        )
    })
}

pub(super) fn check_segment(segment: &Segment, others: &[Arc<Segment>]) -> Result<(), FormatError> {
    let covered = segment.coverage.rows();
    FormatError::ensure(
        covered.is_subset(segment.built.set()),
        "a segment covers rows that it was not built from",
    )?;
    others.iter().try_for_each(|other| {
        FormatError::ensure(other.file.name != segment.file.name, "a segment is added twice")?;
        FormatError::ensure(
            other.coverage.rows().is_disjoint(covered),
            "two segments cover one row",
        )
    })
}
