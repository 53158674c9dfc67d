//! Creates, alters and drops connections and sources.

use std::collections::BTreeMap;

use fragmenta::sources::{Follower, Source};
use fragmenta::{Database, Entity, Error, Monitor, ObjectId, Result, TableName};
use fragmenta_format::{Definition, Object};

use crate::client::Client;
use crate::connection::Connection;
use crate::start::publication;
use crate::subsource::Subsource;
use crate::{follower, slot, upstream};

/// The name of an upstream table.
#[derive(Clone, Debug)]
pub struct UpstreamName {
    /// Its schema, which may be left out if only one has such a table.
    pub schema: Option<String>,
    /// The table.
    pub table: String,
}

/// The published tables to follow.
#[derive(Clone, Debug)]
pub struct Selection {
    /// Each table, and the name of its subsource. `None` means all, under their own names in `namespace`.
    pub tables: Option<Vec<(UpstreamName, TableName)>>,
    /// The session's namespace.
    pub namespace: String,
    /// The columns to follow as text.
    pub text_columns: Vec<(UpstreamName, String)>,
}

impl UpstreamName {
    fn find(&self, published: &[upstream::Table], publication: &str) -> Result<usize> {
        let is_named = |table: &upstream::Table| {
            table.name == self.table
                && self.schema.as_ref().is_none_or(|schema| *schema == table.schema)
        };
        let name =
            Vec::from_iter(self.schema.iter().chain([&self.table]).map(String::as_str)).join(".");
        match Vec::from_iter((0..published.len()).filter(|at| is_named(&published[*at])))[..] {
            [at] => Ok(at),
            [] => Err(Error::invalid(format!(
                "table '{name}' is not in publication '{publication}'. Run upstream: ALTER PUBLICATION {publication} ADD TABLE {name}"
            ))),
            _ => Err(Error::invalid(format!(
                "several schemas have a published table '{name}', so give its schema too"
            ))),
        }
    }
}

impl Selection {
    /// Asks the upstream database for the selected tables, and fails unless each can be followed.
    fn resolve(
        &self,
        database: &Database,
        connection: &Definition,
        publication: &str,
    ) -> Result<Vec<(TableName, upstream::Table)>> {
        let mut client = Client::for_replication(database, connection)?;
        client.check_wal_level()?;
        let mut published = upstream::describe(&mut client, publication, None)?;
        for (table, name) in &self.text_columns {
            let at = table.find(&published, publication)?;
            let column = published[at].columns.iter_mut().find(|column| column.name == *name);
            column
                .ok_or_else(|| Error::missing(Entity::Column, format!("{}.{name}", table.table)))?
                .is_text = true;
        }
        let selected: Vec<(TableName, upstream::Table)> = match &self.tables {
            Some(tables) => tables
                .iter()
                .map(|(table, name)| {
                    Ok((name.clone(), published[table.find(&published, publication)?].clone()))
                })
                .collect::<Result<_>>()?,
            None => published
                .into_iter()
                .map(|table| (TableName::new(&self.namespace, &table.name), table))
                .collect(),
        };
        if selected.is_empty() {
            return Err(Error::invalid(format!(
                "publication '{publication}' has no table. Run upstream: ALTER PUBLICATION {publication} ADD TABLE …"
            )));
        }
        selected.iter().try_for_each(|(_, table)| table.check_identity())?;
        Ok(selected)
    }
}

/// Stores a connection. Its `options` have their names in lower case. The upstream database is not contacted.
pub fn create_connection(
    database: &Database,
    name: &str,
    options: BTreeMap<String, String>,
) -> Result<()> {
    Connection::new(&options)?;
    let mut definition = Definition::new(Object::Connection(name.to_owned()));
    definition.options = options;
    database.define(definition, false)
}

/// Creates a source and its subsources, and copies their rows. If that fails, it drops them again.
pub fn create_source(
    database: &Database,
    name: &str,
    connection: &str,
    publication: &str,
    selection: &Selection,
) -> Result<()> {
    check_no_transaction(database)?;
    let definitions = database.definitions()?;
    let find =
        |object: &Object| definitions.iter().find(|other| other.object.collides_with(object));
    let mut definition = Definition::new(Object::Source(name.to_owned()));
    if find(&definition.object).is_some() {
        return Err(Error::AlreadyExists { entity: Entity::Source, name: name.to_owned() });
    }
    let connection = find(&Object::Connection(connection.to_owned()))
        .ok_or_else(|| Error::missing(Entity::Connection, connection))?;
    let tables = selection.resolve(database, connection, publication)?;
    definition.options.insert("publication".to_owned(), publication.to_owned());
    definition.dependencies.push(connection.as_dependency());
    // The slot's name is stored before the slot exists, so that no kill can leave a slot that nobody knows.
    let added = database.as_follower().atomically("create_source", |database| {
        database.define(definition, false)?;
        let mut source = database.source(name)?;
        source.progress.slot = slot::new_name()?;
        add_tables(database, source, &tables)
    })?;
    // If the drop fails too, the source stays with its error, so that `SHOW SOURCES` and `DROP SOURCE` find it.
    copy_first(database, name, &added).inspect_err(|_| {
        drop_source(&database.with_monitor(Monitor::new()), name, false, false).unwrap_or_default()
    })
}

/// Adds subsources to a source, and copies their rows. If that fails, it drops them again.
pub fn add_subsources(database: &Database, name: &str, selection: &Selection) -> Result<()> {
    check_no_transaction(database)?;
    let source = database.source(name)?;
    let tables = selection.resolve(database, &source.connection, publication(&source))?;
    let added = retrying(database, || {
        database.as_follower().atomically("add_subsource", |database| {
            add_tables(database, database.source(name)?, &tables)
        })
    })?;
    copy_first(database, name, &added).inspect_err(|_| {
        let database = database.with_monitor(Monitor::new());
        tables.iter().for_each(|(name, _)| database.drop_table(name).unwrap_or_default());
    })
}

fn add_tables(
    database: &Database,
    mut source: Source,
    tables: &[(TableName, upstream::Table)],
) -> Result<Vec<ObjectId>> {
    let create = |(name, upstream): &(TableName, upstream::Table)| match Subsource::create(
        database,
        &source.definition.object.name(),
        name.clone(),
        upstream,
    ) {
        Err(taken @ Error::AlreadyExists { entity, .. }) if entity != Entity::Column => {
            Err(Error::invalid(format!(
                "{taken}. To give the subsource another name, list its table as {} AS name",
                upstream.quoted_name()
            )))
        }
        created => created.map(|table| table.object_id()),
    };
    let added = tables.iter().map(create).collect::<Result<Vec<ObjectId>>>()?;
    source.progress.tables =
        source.tables.iter().map(|table| table.object_id()).chain(added.iter().copied()).collect();
    database.advance_source(&mut source).map(|()| added)
}

fn copy_first(database: &Database, source: &str, added: &[ObjectId]) -> Result<()> {
    follower::run(database, source, true)?;
    let subsources = Subsource::all_of(&database.source(source)?)?;
    match subsources
        .iter()
        .find(|subsource| added.contains(&subsource.id) && subsource.error.is_some())
    {
        Some(Subsource { name, error: Some(reason), .. }) => {
            Err(Error::invalid(format!("subsource '{name}' cannot be copied: {reason}")))
        }
        _ => Ok(()),
    }
}

/// Gives a source a new slot, and copies its tables again. They keep their indexes, computed columns and views.
pub fn restart_source(database: &Database, name: &str) -> Result<()> {
    check_no_transaction(database)?;
    retrying(database, || {
        let mut source = database.source(name)?;
        if std::mem::take(&mut source.progress.is_paused) {
            source.progress.slot = slot::new_name()?;
        }
        source.progress.position = None;
        database.advance_source(&mut source)
    })?;
    follower::PostgresFollower.catch_up(database, name).map(drop)
}

/// Drops a source, its subsources and, unless `keeps_slot`, its slot. With `cascade`, the views on them go too.
pub fn drop_source(database: &Database, name: &str, cascade: bool, keeps_slot: bool) -> Result<()> {
    check_no_transaction(database)?;
    let drop_all = |database: &Database| {
        let source = database.source(name)?;
        for table in
            source.tables.iter().filter(|table| !matches!(Subsource::load(table), Ok(None)))
        {
            database.drop_object(&Object::Table(table.name().clone()), cascade)?;
        }
        database.drop_object(&source.definition.object, false)
    };
    // Try the drop in a transaction that is rolled back, so that a statement which must fail keeps the slot.
    drop_all(&*database.begin()?)?;
    let Source { connection, progress, .. } = database.source(name)?;
    let take_slot = || {
        let mut client = Client::for_replication(database, &connection)?;
        client.seize_lock(&progress.slot)?;
        client.drop_slot(&progress.slot).map(|()| client)
    };
    let _lock = (!keeps_slot && !progress.is_paused).then(take_slot).transpose().map_err(|cause| match cause {
        Error::Cancelled => cause,
        _ => Error::invalid(format!(
            "slot '{}' was not dropped: {cause}. If that database is gone for good, use DROP SOURCE {name} WITH (keep_slot = true)",
            progress.slot
        )),
    })?;
    retrying(database, || database.atomically("drop_source", drop_all))
}

fn check_no_transaction(database: &Database) -> Result<()> {
    match database.is_in_transaction() {
        true => Err(Error::invalid(
            "a source cannot be created, altered or dropped inside a transaction, since its slot would not roll back",
        )),
        false => Ok(()),
    }
}

/// Runs `attempt` until it does not conflict with a follower's commit.
fn retrying<T>(database: &Database, attempt: impl Fn() -> Result<T>) -> Result<T> {
    loop {
        match attempt() {
            Err(Error::Conflict { .. }) => std::thread::sleep(follower::PAUSE),
            outcome => return outcome,
        }
        database.monitor().check()?;
    }
}
