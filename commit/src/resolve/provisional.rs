//! Maps provisional ids to the ids that a commit assigns.
//!
//! A transaction must refer to its own new rows before they have ids: to update a row that it has
//! inserted, or to index it. It uses the ids that they would get if nobody else committed first. Ids
//! are assigned in order, so the real ones differ from those by the number that concurrent writers took.

use std::borrow::Cow;
use std::sync::Arc;

use fragmenta_coverage::{Coverage, FragmentId, RowList, RowSet};
use fragmenta_format::{Counters, IndexId, Layer, Segment};

use crate::{Action, BuiltSegments};

/// Maps the ids from the counters `provisional` on to those from `actual` on.
#[derive(Clone, Copy)]
pub(crate) struct Renumbering {
    pub(crate) provisional: Counters,
    pub(crate) actual: Counters,
}

impl Renumbering {
    pub(crate) fn actions<'a>(&self, actions: &'a [Action]) -> Cow<'a, [Action]> {
        let mut actions = Cow::Borrowed(actions);
        if self.provisional != self.actual {
            actions.to_mut().iter_mut().for_each(|action| self.action(action));
        }
        actions
    }

    fn action(&self, action: &mut Action) {
        let in_place = |rows: &mut RowSet| *rows = self.rows(rows);
        match action {
            Action::Delete(rows)
            | Action::Adopt(_, rows)
            | Action::Move { rows, .. }
            | Action::Overwrite { replaced: rows, .. } => in_place(rows),
            Action::Replace { replaced, .. } => replaced.iter_mut().for_each(in_place),
            Action::Write { layer, unchanged } => {
                self.layer(Arc::make_mut(layer));
                unchanged.values_mut().for_each(in_place);
            }
            Action::Compute { layer, unchanged, .. } => {
                self.layer(layer);
                in_place(unchanged);
            }
            Action::RetypeColumn { layers, .. } => {
                layers.iter_mut().for_each(|layer| self.layer(Arc::make_mut(layer)))
            }
            Action::Fold { fragment, layer, .. } => {
                self.fragment(fragment);
                self.layer(Arc::make_mut(layer));
            }
            Action::CreateIndex { segments, .. } => {
                segments.iter_mut().for_each(|built| self.built(built))
            }
            Action::AddSegments { index, segments, .. } => {
                self.index(index);
                segments.iter_mut().for_each(|built| self.built(built));
            }
            Action::MergeSegments { index, merged, .. } => {
                self.index(index);
                merged.iter_mut().for_each(|segment| self.segment(segment));
            }
            Action::WidenIndex { index, .. } => self.index(index),
            // These name no row, fragment or index id.
            Action::CreateTable(_)
            | Action::Append(_)
            | Action::AddColumns(_)
            | Action::DropColumn(_)
            | Action::RenameColumn(..)
            | Action::AlterSchema { .. }
            | Action::SetGenerator(..)
            | Action::Advance { .. }
            | Action::SetViewState { .. }
            | Action::SetTag(..)
            | Action::SetProperty(..)
            | Action::RaiseFloors(_)
            | Action::DropIndex(_)
            | Action::NarrowIndex(..) => {}
            // These are prepared only on committed versions.
            Action::Compact { .. } | Action::Abandon { .. } | Action::Restore(_) => {}
        }
    }

    pub(crate) fn rows(&self, rows: &RowSet) -> RowSet {
        let first = self.provisional.row;
        rows.shifted(first, self.actual.row.get().saturating_sub(first.get()))
    }

    fn list(&self, rows: &mut RowList) {
        if rows.last() >= self.provisional.row
            && let Some(renumbered) = RowList::new(self.rows(rows.set()))
        {
            *rows = renumbered;
        }
    }

    fn layer(&self, layer: &mut Layer) {
        self.list(&mut layer.rows);
        layer.masked = self.rows(&layer.masked);
    }

    fn segment(&self, segment: &mut Segment) {
        self.list(&mut segment.built);
        segment.coverage = Coverage::of_list(&segment.built);
    }

    fn built(&self, built: &mut BuiltSegments) {
        built.segments.iter_mut().for_each(|segment| self.segment(segment));
        for (fragment, rows) in &mut built.sources {
            self.fragment(fragment);
            *rows = self.rows(rows);
        }
    }

    fn fragment(&self, id: &mut FragmentId) {
        if let Some(offset) = id.get().checked_sub(self.provisional.fragment.get()) {
            *id = FragmentId::new(self.actual.fragment.get().saturating_add(offset));
        }
    }

    fn index(&self, id: &mut IndexId) {
        if let Some(offset) = id.get().checked_sub(self.provisional.index.get()) {
            *id = IndexId::new(self.actual.index.get().saturating_add(offset));
        }
    }
}
