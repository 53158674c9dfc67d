//! The tables that hold a materialized view's rows and its state.

use std::sync::Arc;

use fragmenta_commit::Action;
use fragmenta_format::{Entity, ObjectId};

use crate::{
    Database, Definition, Error, Lineage, Object, Pending, Result, Rows, Snapshot, Table,
    TableName, WriteOptions,
};

/// How current a materialized view is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ViewStatus {
    /// Its definition.
    pub definition: Arc<Definition>,
    /// The rows of its sources that came, went or were written since its last refresh. `None` if that cannot be
    /// told, because a source's history was vacuumed or a view that it reads was replaced.
    pub changed_rows: Option<u64>,
}

impl ViewStatus {
    /// Whether a refresh may change its rows.
    pub fn is_stale(&self) -> bool {
        self.changed_rows != Some(0)
    }
}

impl Database {
    /// Creates a materialized view with its first rows, which were derived from `lineage`.
    pub fn materialize<'a>(
        &self,
        mut definition: Definition,
        rows: impl Into<Rows<'a>>,
        lineage: &Lineage,
        replace: bool,
    ) -> Result<Table> {
        let Object::MaterializedView(name) = definition.object.clone() else {
            return Err(Error::invalid(format!("{} has no rows of its own", definition.object)));
        };
        self.check_free(&definition.object, replace)?;
        let table = self.unnamed_table(name, rows.into(), &WriteOptions::new(), Some(lineage))?;
        definition.id = table.object_id();
        self.shared
            .catalog
            .add_table(table.name(), table.id(), Some(&definition), replace)
            .map(|()| table)
    }
}

impl Table {
    /// The read-only tables in which a materialized view keeps what its next refresh needs. They have no name
    /// that a user could give, and go when it does.
    pub fn companions(&self) -> Result<Vec<Self>> {
        let all = (0..).map(|number| self.database.table(self.name().companion(number)));
        all.take_while(|table| !matches!(table, Err(Error::NotFound { entity: Entity::Table, .. })))
            .collect()
    }

    /// Makes a new table the companion with this number. They are numbered from 0, without gaps.
    pub fn replace_companion<'a>(
        &self,
        number: usize,
        rows: impl Into<Rows<'a>>,
        lineage: &Lineage,
    ) -> Result<Self> {
        let table = self.database.unnamed_table(
            self.name().companion(number),
            rows.into(),
            &WriteOptions::new(),
            Some(lineage),
        )?;
        self.database
            .shared
            .catalog
            .add_companion(self.id(), table.name(), table.id())
            .map(|()| table)
    }
}

impl Snapshot {
    /// What its rows were derived from, if it is a materialized view.
    pub fn lineage(&self) -> Option<&Lineage> {
        self.manifest().lineage()
    }

    /// Prepares to record that the rows now follow from `lineage`. Only a commit with this can change a
    /// materialized view's rows, and it conflicts if another has come first.
    pub fn prepare_advance(&self, lineage: &Lineage) -> Result<Pending> {
        let from = self.lineage().ok_or_else(|| {
            Error::invalid(format!("'{}' is not a materialized view", self.table.name()))
        })?;
        Ok(Pending::new(
            self,
            vec![Action::Advance { from: Some(from.clone()), to: lineage.clone() }],
        ))
    }

    /// How current it is, if it is a materialized view.
    pub fn view_status(&self) -> Result<Option<ViewStatus>> {
        let Some((definition, moved)) = self.moved_sources()? else { return Ok(None) };
        let changed = |(id, source): (ObjectId, Option<Snapshot>)| {
            let Some((source, lineage)) = source.zip(self.lineage()) else { return Ok(None) };
            let needs = self.table.database.definitions()?;
            let seen = needs
                .iter()
                .flat_map(|definition| &definition.needs)
                .filter(|need| need.id == id)
                .flat_map(|need| &need.columns);
            let read: Vec<&str> = seen
                .filter(|column| column.is_read)
                .filter_map(|column| source.name_of(column))
                .collect();
            match source.difference(lineage[&id], &read) {
                Err(Error::InvalidInput { .. }) => Ok(None),
                difference => Ok(Some(difference?.rows)),
            }
        };
        Ok(Some(ViewStatus {
            definition,
            changed_rows: moved.into_iter().map(changed).sum::<Result<Option<u64>>>()?,
        }))
    }

    /// If it is a materialized view, the latest version of each source that has another by now, or none if that is gone.
    pub(crate) fn moved_sources(&self) -> Result<Option<(Arc<Definition>, Moved)>> {
        let Some(lineage) = self.lineage() else { return Ok(None) };
        let (database, mut moved) = (&self.table.database, Vec::new());
        let catalog = database.shared.catalog.head()?;
        let defined =
            |id: ObjectId| catalog.definitions().iter().find(|definition| definition.id == id);
        let Some(definition) = defined(self.table.object_id()) else { return Ok(None) };
        for (id, version) in lineage {
            let table: Option<&TableName> =
                catalog.tables().find(|(_, own)| ObjectId::from(*own) == *id).map(|(name, _)| name);
            match table.map(|name| database.table(name)?.snapshot()).transpose()? {
                Some(source) if source.version() == *version => {}
                None if defined(*id).is_some() => {}
                source => moved.push((*id, source)),
            }
        }
        Ok(Some((definition.clone(), moved)))
    }
}

type Moved = Vec<(ObjectId, Option<Snapshot>)>;
