//! Runs the statements on connections and sources. All functions here block.

use std::sync::Arc;

use datafusion::arrow::array::Float64Array;
use datafusion::common::TableReference;
use fragmenta::{Entity, Error, Result, TableName, Warning};
use fragmenta_format::Object;
use fragmenta_sources::{Selection, SourceStatus, UpstreamName};

use super::Runner;
use super::options::{BOOLEAN, Options};
use crate::output::{Output, counts, optional_texts, texts};
use crate::syntax::{SourceCommand, Tables};

impl Runner {
    pub(super) fn sources(&self, command: SourceCommand) -> Result<Output> {
        let database = &self.database;
        let extended = match &command {
            SourceCommand::Create { name, .. } | SourceCommand::AddSubsources(name, _) => {
                Some(name.clone())
            }
            _ => None,
        };
        let (is_lenient, outcome) = match command {
            SourceCommand::CreateConnection { name, if_not_exists, options } => {
                (if_not_exists, fragmenta_sources::create_connection(database, &name, options))
            }
            SourceCommand::Create { name, if_not_exists, connection, publication, tables } => {
                let created = fragmenta_sources::create_source(
                    database,
                    &name,
                    &connection,
                    &publication,
                    &self.selection(tables),
                );
                (if_not_exists && matches!(created, Err(Error::AlreadyExists { .. })), created)
            }
            SourceCommand::AddSubsources(name, tables) => {
                (false, fragmenta_sources::add_subsources(database, &name, &self.selection(tables)))
            }
            SourceCommand::Restart(name) => {
                (false, fragmenta_sources::restart_source(database, &name))
            }
            SourceCommand::Drop { name, if_exists, cascade, options } => {
                let mut options = Options::new(options);
                let keeps_slot = options.take("keep_slot", BOOLEAN)?.unwrap_or_default();
                options.finish()?;
                (if_exists, fragmenta_sources::drop_source(database, &name, cascade, keeps_slot))
            }
            SourceCommand::DropConnection { name, if_exists, cascade } => {
                (if_exists, self.drop_connection(&Object::Connection(name), cascade))
            }
            SourceCommand::ShowConnections => return self.show_connections(),
            SourceCommand::Show => return self.show_sources(),
            SourceCommand::ShowSubsources(source) => return self.show_subsources(source),
        };
        match outcome {
            Err(
                Error::AlreadyExists { entity: Entity::Source | Entity::Connection, .. }
                | Error::NotFound { entity: Entity::Source | Entity::Connection, .. },
            ) if is_lenient => {}
            other => other?,
        }
        let Some(source) = extended else { return Ok(Output::default()) };
        let mut subsources = fragmenta_sources::subsources(&database.source(&source)?)?;
        subsources.retain(|subsource| !subsource.omitted_columns.is_empty());
        let warnings = subsources.into_iter().map(|subsource| Warning::UnpublishedColumns {
            table: subsource.name.to_string(),
            columns: subsource.omitted_columns,
        });
        Ok(Output::default().with_warnings(warnings.collect()))
    }

    fn selection(&self, Tables { listed, text_columns }: Tables) -> Selection {
        let namespace = self.names().default_namespace;
        let named = |(upstream, name): (UpstreamName, Option<TableReference>)| {
            let name = name.unwrap_or_else(|| TableReference::bare(upstream.table.as_str()));
            (upstream, TableName::new(name.schema().unwrap_or(&namespace), name.table()))
        };
        Selection {
            tables: listed.map(|tables| tables.into_iter().map(named).collect()),
            namespace,
            text_columns,
        }
    }

    /// Drops the connection's sources one by one, because the engine's cascade would not drop their replication slots.
    fn drop_connection(&self, connection: &Object, cascade: bool) -> Result<()> {
        for source in self.database.dependants(connection)?.iter().filter(|_| cascade) {
            fragmenta_sources::drop_source(&self.database, &source.object.name(), true, false)?;
        }
        self.database.drop_object(connection, false)
    }

    fn show_connections(&self) -> Result<Output> {
        let mut all = self.database.definitions()?;
        all.retain(|definition| definition.object.entity() == Entity::Connection);
        all.sort_by_key(|connection| connection.object.name());
        let option =
            |name: &str| optional_texts(all.iter().map(|connection| connection.options.get(name)));
        Output::of([
            ("name", texts(all.iter().map(|connection| connection.object.name()))),
            ("host", option("host")),
            ("port", option("port")),
            ("user", option("user")),
            ("database", option("database")),
        ])
    }

    fn show_sources(&self) -> Result<Output> {
        let sources = self.database.sources()?;
        let all = sources.iter().map(|source| fragmenta_sources::status(&self.database, source));
        let mut all = all.collect::<Result<Vec<SourceStatus>>>()?;
        all.sort_by(|a, b| a.name.cmp(&b.name));
        let lags = all.iter().map(|source| source.lag.map(|lag| lag.as_millis() as f64 / 1000.0));
        Output::of([
            ("name", texts(all.iter().map(|source| &source.name))),
            ("status", texts(all.iter().map(|source| source.status))),
            ("lag_seconds", Arc::new(Float64Array::from_iter(lags))),
            ("lag_bytes", counts(all.iter().map(|source| source.lag_bytes))),
            ("position", optional_texts(all.iter().map(|source| source.position.as_ref()))),
            ("connection", texts(all.iter().map(|source| &source.connection))),
            ("publication", texts(all.iter().map(|source| &source.publication))),
            ("slot", texts(all.iter().map(|source| &source.slot))),
            ("error", optional_texts(all.iter().map(|source| source.error.as_ref()))),
        ])
    }

    fn show_subsources(&self, source: Option<String>) -> Result<Output> {
        let sources = match source {
            Some(name) => vec![self.database.source(&name)?],
            None => self.database.sources()?,
        };
        let mut all = Vec::new();
        for source in &sources {
            all.extend(
                fragmenta_sources::subsources(source)?
                    .into_iter()
                    .map(|subsource| (source.definition.object.name(), subsource)),
            );
        }
        Output::of([
            ("name", texts(all.iter().map(|(_, subsource)| subsource.name.to_string()))),
            ("source", texts(all.iter().map(|(source, _)| source))),
            ("upstream", texts(all.iter().map(|(_, subsource)| &subsource.upstream))),
            ("status", texts(all.iter().map(|(_, subsource)| subsource.status))),
            ("error", optional_texts(all.iter().map(|(_, subsource)| subsource.error.as_ref()))),
        ])
    }
}
