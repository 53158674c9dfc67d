//! Runs `CREATE NAMESPACE`, `DROP NAMESPACE`, `SHOW NAMESPACES` and `USE`.
//!
//! A namespace exists if it was created, or while a table or view is in it.

use fragmenta::{Database, Entity, Error, Result, TableName};
use fragmenta_format::{Definition, Object};
use fragmenta_provider::bridge::{blocking, cancellable};

use super::Session;
use crate::output::{Output, texts};
use crate::syntax::{NamespaceCommand, is_this_catalog};
use crate::{system, temporary};

/// The namespaces that a session provides itself.
const RESERVED: [&str; 2] = [temporary::NAMESPACE, "information_schema"];

impl Session {
    pub(super) async fn run_namespace_command(&self, command: NamespaceCommand) -> Result<Output> {
        let (database, _) = self.connection.stored().await?;
        match command {
            NamespaceCommand::Show => {
                let names = blocking(move || system::namespaces(&database)).await?;
                return Output::of([("namespace", texts(names))]);
            }
            NamespaceCommand::Use(name) => {
                let is_catalog = is_this_catalog(&name);
                let name = match blocking(move || find(&database, &name)).await {
                    Err(Error::NotFound { .. }) if is_catalog => {
                        TableName::DEFAULT_NAMESPACE.into()
                    }
                    found => found?,
                };
                let state = self.context().state_ref();
                state.write().config_mut().options_mut().catalog.default_schema = name;
            }
            NamespaceCommand::Create { name, if_not_exists } => {
                let work = move |monitor| create(&database.with_monitor(monitor), name);
                match cancellable(self.monitor(), work).await {
                    Err(Error::AlreadyExists { .. }) if if_not_exists => {}
                    created => created?,
                }
            }
            NamespaceCommand::Drop { name, if_exists, cascade } => {
                let work = move |monitor| {
                    let database = database.with_monitor(monitor);
                    database.atomically("drop", |database| remove(database, &name, cascade))
                };
                match cancellable(self.monitor(), work).await {
                    Err(Error::NotFound { entity: Entity::Namespace, .. }) if if_exists => {}
                    dropped => dropped?,
                }
            }
        }
        Ok(Output::default())
    }
}

/// Returns the namespace called `name` as it is spelled in the database.
fn find(database: &Database, name: &str) -> Result<String> {
    let all = system::namespaces(database)?;
    let found = all.iter().find(|other| other.to_lowercase() == name.to_lowercase());
    found.cloned().ok_or_else(|| Error::not_found(Entity::Namespace, name, &all))
}

fn create(database: &Database, name: String) -> Result<()> {
    if name.is_empty() || RESERVED.iter().any(|reserved| reserved.eq_ignore_ascii_case(&name)) {
        return Err(Error::invalid(format!("'{name}' cannot be the name of a new namespace")));
    }
    match find(database, &name) {
        Ok(name) => Err(Error::AlreadyExists { entity: Entity::Namespace, name }),
        Err(Error::NotFound { .. }) => {
            database.define(Definition::new(Object::Namespace(name)), false)
        }
        Err(error) => Err(error),
    }
}

fn remove(database: &Database, name: &str, cascade: bool) -> Result<()> {
    let name = find(database, name)?;
    if name.eq_ignore_ascii_case(TableName::DEFAULT_NAMESPACE) {
        return Err(Error::invalid(format!("the default namespace '{name}' cannot be dropped")));
    }
    let definitions = database.definitions()?;
    let mut members = Vec::from_iter(system::relations(database)?.into_keys());
    members.retain(|member| member.namespace().to_lowercase() == name.to_lowercase());
    if let Some(member) = members.first().filter(|_| !cascade) {
        return Err(Error::invalid(format!(
            "namespace '{name}' is not empty, since it has '{member}'; DROP … CASCADE drops its tables and views too"
        )));
    }
    let object_named = |member: TableName| {
        let view = definitions.iter().find(|view| view.object.relation() == Some(&member));
        view.map_or(Object::Table(member), |view| view.object.clone())
    };
    for object in members.into_iter().map(object_named).chain([Object::Namespace(name)]) {
        // An earlier drop may have taken a view with it, and the namespace may never have been created.
        match database.drop_object(&object, true) {
            Err(Error::NotFound { .. }) => {}
            dropped => dropped?,
        }
    }
    Ok(())
}
