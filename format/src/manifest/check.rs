//! What is true of every manifest.

use std::collections::HashSet;
use std::sync::Arc;

use crate::{Counters, Flaw, Fragment, Manifest, Segment};

impl Manifest {
    /// Checks every invariant that needs no I/O. It takes time in proportion to the whole table,
    /// where [`apply`](Self::apply) checks only what an edit touches.
    pub fn check(&self) -> Result<(), Flaw> {
        self.check_definitions()?;
        self.check_locations()?;
        let fragments: Vec<&Arc<Fragment>> = self.fragments.iter().collect();
        fragments.iter().try_for_each(|fragment| check_fragment(fragment, &self.counters))?;
        Flaw::unless(
            fragments.windows(2).all(|pair| pair[0].precedes(pair[1])),
            "its fragments are out of order",
        )?;
        let ids: HashSet<_> = fragments.iter().map(|fragment| fragment.id).collect();
        Flaw::unless(ids.len() == fragments.len(), "two fragments share an id")?;
        let live: u64 = fragments.iter().map(|fragment| fragment.live_count()).sum();
        Flaw::unless(live == self.fragments.live().len(), "two fragments share a row")?;
        for index in &self.indexes {
            for (position, segment) in index.segments.iter().enumerate() {
                check_segment(segment, &index.segments[..position])?;
                Flaw::unless(
                    segment.built.last() < self.counters.row,
                    "a segment has a row that was never given",
                )?;
            }
        }
        Ok(())
    }

    pub(crate) fn check_locations(&self) -> Result<(), Flaw> {
        let mut segments = self.indexes.iter().flat_map(|index| &index.segments);
        segments.try_for_each(|segment| self.check_location(segment))
    }

    pub(super) fn check_location(&self, segment: &Segment) -> Result<(), Flaw> {
        Flaw::unless(
            segment.file.base.as_ref().is_none_or(|base| self.locations.contains(base)),
            "a segment is outside the table's locations",
        )
    }

    pub(crate) fn check_definitions(&self) -> Result<(), Flaw> {
        Flaw::unless(
            self.schema.ids().iter().all(|id| *id < self.counters.field),
            "a field's id was never given",
        )?;
        let mut computed = self
            .computed
            .iter()
            .flat_map(|column| column.recipe.inputs().iter().chain([&column.field]));
        Flaw::unless(
            computed.all(|id| self.schema.by_id(*id).is_some()),
            "a computed column, or its input, is not in the table",
        )?;
        self.indexes.iter().try_for_each(|index| {
            Flaw::unless(index.id < self.counters.index, "an index's id was never given")?;
            let has_keys =
                index.definition.fields().all(|field| self.schema.by_id(field).is_some());
            Flaw::unless(
                has_keys && !index.definition.keys.is_empty(),
                "an index's key is not in the table",
            )
        })
    }
}

pub(super) fn check_fragment(fragment: &Fragment, counters: &Counters) -> Result<(), Flaw> {
    Flaw::unless(
        fragment.id < counters.fragment && fragment.rows.last() < counters.row,
        "a fragment has ids that were never given",
    )?;
    Flaw::unless(
        fragment.deleted.is_subset(fragment.rows.set()),
        "a fragment deletes rows that it lacks",
    )?;
    Flaw::unless(fragment.live_count() > 0, "a fragment has no live row")?;
    fragment.layers.iter().try_for_each(|layer| {
        Flaw::unless(
            layer.rows.count() == layer.data.rows,
            "a layer names more or fewer rows than it holds",
        )?;
        Flaw::unless(
            layer.data.fields.iter().all(|field| *field < counters.field),
            "a layer has a field that was never given",
        )
    })
}

pub(super) fn check_segment(segment: &Segment, others: &[Arc<Segment>]) -> Result<(), Flaw> {
    let covered = segment.coverage.rows();
    Flaw::unless(
        covered.is_subset(segment.built.set()),
        "a segment covers rows that it was not built from",
    )?;
    others.iter().try_for_each(|other| {
        Flaw::unless(other.file.name != segment.file.name, "a segment is added twice")?;
        Flaw::unless(other.coverage.rows().is_disjoint(covered), "two segments cover one row")
    })
}
