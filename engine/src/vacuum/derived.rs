//! Finding the views whose files may hold data derived from a table's rows, which a purge must also
//! erase.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use fragmenta_commit::TableLog;
use fragmenta_format::{Catalog, Change, Definition, Object, TableId};

use crate::{Error, ObjectId, Result, Table};

/// A table and everything that was derived from it, directly or indirectly.
pub(super) struct DerivedTables {
    /// The table and the materialized views, each after its sources.
    pub(super) tables: Vec<Table>,
    /// The ids of `tables`, and of the dropped views and state tables that were derived from them.
    pub(super) ids: BTreeSet<ObjectId>,
}

impl Table {
    /// Returns the materialized views that currently read this table, directly or indirectly.
    pub(super) fn views_over(&self) -> Result<Vec<Self>> {
        let catalog = self.database.head()?;
        self.materialized(
            &catalog,
            catalog.dependants(&Object::Table(self.name().clone())).into_iter().map(AsRef::as_ref),
        )
    }

    /// Returns the materialized views among `definitions`, each after its sources.
    fn materialized<'a>(
        &self,
        catalog: &Catalog,
        definitions: impl Iterator<Item = &'a Definition>,
    ) -> Result<Vec<Self>> {
        let mut views = Vec::from_iter(definitions);
        views.sort_by_cached_key(|view| Reverse(catalog.dependants(&view.object).len()));
        let tables = views.iter().filter_map(|view| match &view.object {
            Object::MaterializedView(name) => Some(self.database.table(name)),
            _ => None,
        });
        tables.filter(|table| !matches!(table, Err(Error::NotFound { .. }))).collect()
    }

    /// Returns this table and everything that was ever derived from it. This uses the views' logs
    /// and not their definitions, because a view that now reads other tables still has old rows in
    /// its files.
    pub(super) fn derived_tables(&self) -> Result<DerivedTables> {
        let catalog = self.database.head()?;
        let views = self.materialized(&catalog, catalog.definitions().iter().map(AsRef::as_ref))?;
        let mut others = Vec::new();
        for id in views.iter().map(Self::id).chain(catalog.dropped().keys().copied()) {
            others.push((id, self.sources_of(id)?));
        }
        let mut ids: BTreeSet<ObjectId> =
            self.views_over()?.iter().chain([self]).map(Self::object_id).collect();
        while let Some(position) = others.iter().position(|(_, sources)| !sources.is_disjoint(&ids))
        {
            ids.insert(others.swap_remove(position).0.into());
        }
        let views = views
            .into_iter()
            .filter(|view| view.id() != self.id() && ids.contains(&view.object_id()));
        Ok(DerivedTables { tables: [self.clone()].into_iter().chain(views).collect(), ids })
    }

    /// Returns every source that the table `id` was ever derived from, as far back as its log goes.
    fn sources_of(&self, id: TableId) -> Result<BTreeSet<ObjectId>> {
        let log = TableLog::new(&self.database.shared.catalog, id);
        let head = match log.head() {
            // The table's files are being removed.
            Err(Error::Conflict { .. }) => return Ok(BTreeSet::new()),
            head => head?,
        };
        let Some(lineage) = head.lineage() else { return Ok(BTreeSet::new()) };
        let mut sources: BTreeSet<ObjectId> = lineage.keys().copied().collect();
        for change in log.history(head.version())?.iter().flat_map(|edit| &edit.changes) {
            if let Change::SetLineage(earlier) = change {
                sources.extend(earlier.keys());
            }
        }
        Ok(sources)
    }

    /// Fails if a materialized view reads this table at a fixed earlier version, because no refresh
    /// would remove those rows from the view.
    pub(super) fn check_no_time_travel_views(&self) -> Result<()> {
        let Some(refresher) = &self.database.settings.refresher else { return Ok(()) };
        let catalog = self.database.head()?;
        let readers = catalog.definitions().iter().filter(|reader| {
            reader.dependencies.iter().any(|dependency| dependency.id == self.object_id())
                && refresher.reads_the_past(&reader.query)
        });
        let mut views =
            readers.flat_map(|reader| [vec![reader], catalog.dependants(&reader.object)].concat());
        match views.find(|view| matches!(view.object, Object::MaterializedView(_))) {
            Some(view) => Err(Error::invalid(format!(
                "{} holds rows of an earlier version of '{}', which a purge would erase; drop the view first",
                view.object,
                self.name()
            ))),
            None => Ok(()),
        }
    }
}
