//! Runs the statements on views, arrangements and clusters. All functions here block.

use std::sync::Arc;
use std::time::Duration;

use fragmenta::{Entity, Error, Result, TableName, Warning};
use fragmenta_format::{Definition, Object, parse_period};
use fragmenta_memory::parse_size;
use fragmenta_views::materialized::{self, RefreshOptions, Refreshed};
use fragmenta_views::{DEFAULT_CLUSTER, Planner, StatementSnapshot};

use super::Runner;
use super::options::{BOOLEAN, Options};
use crate::catalog::SqlPlanner;
use crate::output::{Output, counts, texts};
use crate::syntax::{CreateIndex, CreateView, Setting, ViewCommand};
use crate::views::{current_text, define};

pub(super) const ARRANGEMENT: &str = "arrangement";

/// The maximum number of attempts to store a definition while the objects that it names are replaced concurrently.
const MAX_ATTEMPTS: usize = 16;

impl Runner {
    pub(super) fn views(&self, command: ViewCommand) -> Result<Output> {
        let database = &self.database;
        let names = self.names();
        let done = match command {
            ViewCommand::Create(view) => {
                match self.retrying_definition(|snapshot| self.create_view(snapshot, &view)) {
                    Ok(warnings) => return Ok(Output::default().with_warnings(warnings)),
                    Err(error) => ignore_existing(view.if_not_exists, Err(error)),
                }
            }
            ViewCommand::CreateCluster { name, if_not_exists, options } => {
                return self.create_cluster(name, if_not_exists, options);
            }
            ViewCommand::Drop { kind, name, if_exists, cascade } => {
                let object = match kind {
                    Entity::Cluster if name.table().eq_ignore_ascii_case(DEFAULT_CLUSTER) => {
                        return Err(Error::invalid("the default cluster cannot be dropped"));
                    }
                    Entity::Cluster => Object::Cluster(name.table().to_owned()),
                    Entity::View => Object::View(names.resolve(&name)),
                    Entity::MaterializedView => Object::MaterializedView(names.resolve(&name)),
                    _ => Object::Table(names.resolve(&name)),
                };
                match database.drop_object(&object, cascade) {
                    Err(Error::NotFound { .. }) if if_exists => Ok(()),
                    dropped => dropped,
                }
            }
            ViewCommand::Purge { name, if_exists, cascade } => {
                match database.purge_table(names.resolve(&name), cascade) {
                    Err(Error::NotFound { .. }) if if_exists => Ok(()),
                    purged => purged,
                }
            }
            ViewCommand::Undrop(name, new_name) => database
                .undrop_table(names.resolve(&name), new_name.map(|name| names.resolve(&name)))
                .map(drop),
            ViewCommand::Refresh(name, options) => {
                let done = self.refresh_view(&names.resolve(&name), options)?;
                return Output::of([
                    ("mode", texts([done.mode])),
                    ("rows_inserted", counts([done.rows_inserted])),
                    ("rows_deleted", counts([done.rows_deleted])),
                ])
                .map(|output| output.with_warnings(done.warnings));
            }
            ViewCommand::Show(Entity::DroppedTable) => {
                return super::tables::show_dropped(database);
            }
            ViewCommand::Show(kind) => return self.show(kind),
            ViewCommand::Explain(what) => {
                return self.explain_view(&self.resolver.snapshot(), what);
            }
        };
        done.map(|()| Output::default())
    }

    /// Whether a `CREATE INDEX` asks for an arrangement.
    pub(super) fn is_arrangement(&self, on: &TableName, index: &CreateIndex) -> Result<bool> {
        let is_asked_for = index.is_default
            || index.cluster.is_some()
            || index.retains.is_some()
            || index.method.as_deref() == Some(ARRANGEMENT);
        Ok(is_asked_for || self.resolver.snapshot().view(on)?.is_some())
    }

    /// Defines an arrangement, and returns its name.
    pub(super) fn create_arrangement(&self, on: &TableName, index: &CreateIndex) -> Result<String> {
        self.retrying_definition(|snapshot| {
            let definition = self.arrangement(snapshot, on, index)?;
            let name = definition.object.name();
            SqlPlanner.plan(snapshot, &definition, false)?;
            let is_taken = snapshot.view(on)?.is_none()
                && snapshot
                    .pin(on)?
                    .indexes()
                    .iter()
                    .any(|other| other.name.to_lowercase() == name.to_lowercase());
            let defined = match is_taken {
                true => Err(Error::AlreadyExists { entity: Entity::Index, name: name.clone() }),
                false => self.database.define(Definition::clone(&definition), index.replace),
            };
            ignore_existing(index.if_not_exists, defined).map(|()| name)
        })
    }

    pub(super) fn arrangement(
        &self,
        snapshot: &Arc<StatementSnapshot>,
        on: &TableName,
        index: &CreateIndex,
    ) -> Result<Arc<Definition>> {
        if let Some(method) =
            index.method.as_deref().filter(|method| ![ARRANGEMENT, "btree"].contains(method))
        {
            return Err(Error::invalid(format!(
                "an index on a view, a default index, and one in a cluster are arrangements, and cannot use {method}"
            )));
        }
        if index.is_unique {
            return Err(Error::invalid(
                "an index on a view, and one in a cluster, are arrangements, and cannot be unique",
            ));
        }
        if let Some((option, _)) = index.options.first() {
            return Err(Error::invalid(format!(
                "an arrangement takes no option, and '{option}' was given"
            )));
        }
        let mut definition = define::arrangement(
            snapshot,
            on,
            index.name.as_deref(),
            &index.keys,
            index.cluster.as_ref().unwrap_or(&self.cluster),
        )?;
        definition.retains =
            index.retains.as_deref().map(|text| period("RETAIN HISTORY", text)).transpose()?;
        Ok(Arc::new(definition))
    }

    pub(super) fn view(
        &self,
        snapshot: &Arc<StatementSnapshot>,
        view: &CreateView,
    ) -> Result<Arc<Definition>> {
        let names = self.names();
        let kind = if view.is_materialized { Object::MaterializedView } else { Object::View };
        let mut definition = define::view(
            snapshot,
            kind(names.resolve(&view.name)),
            &view.query,
            &names.default_namespace,
            &view.columns,
        )?;
        if view.is_materialized {
            definition.refresh_every = view
                .refresh_every
                .as_deref()
                .map(|text| period("REFRESH EVERY", text))
                .transpose()?;
            let cluster = view.cluster.as_ref().unwrap_or(&self.cluster);
            define::cluster_dependency(snapshot, cluster)?;
            define::adopt_arrangements(snapshot, &mut definition, cluster)?;
        }
        Ok(Arc::new(definition))
    }

    fn create_view(
        &self,
        snapshot: &Arc<StatementSnapshot>,
        view: &CreateView,
    ) -> Result<Vec<Warning>> {
        let mut definition = self.view(snapshot, view)?;
        if view.is_materialized {
            let warnings = snapshot.stale_cells(&definition)?;
            return define::materialize(snapshot, definition, view.replace).map(|()| warnings);
        }
        if view.replace {
            define::prepare_replacement(snapshot, Arc::make_mut(&mut definition))?;
        }
        self.database.define(Definition::clone(&definition), view.replace).map(|()| Vec::new())
    }

    fn retrying_definition<T>(
        &self,
        attempt: impl Fn(&Arc<StatementSnapshot>) -> Result<T>,
    ) -> Result<T> {
        let attempt = || {
            attempt(&StatementSnapshot::new(
                self.database.clone(),
                self.resolver.snapshot().cache.clone(),
            ))
        };
        (1..MAX_ATTEMPTS)
            .map(|_| attempt())
            .find(|outcome| !matches!(outcome, Err(Error::Conflict { .. })))
            .unwrap_or_else(attempt)
    }

    fn show(&self, kind: Entity) -> Result<Output> {
        let mut all = self.database.definitions()?;
        all.retain(|definition| definition.object.entity() == kind);
        all.sort_by_key(|definition| definition.object.name());
        let names = all.iter().map(|definition| definition.object.name());
        match kind {
            Entity::Cluster => {
                Output::of([("name", texts([DEFAULT_CLUSTER.to_owned()].into_iter().chain(names)))])
            }
            _ => {
                let queries = all.iter().map(|view| current_text(&self.resolver.snapshot(), view));
                let queries = queries.collect::<Result<Vec<String>>>()?;
                Output::of([("name", texts(names)), ("query", texts(queries))])
            }
        }
    }

    pub(super) fn refresh_view(
        &self,
        name: &TableName,
        options: Vec<Setting>,
    ) -> Result<Refreshed> {
        let mut options = Options::new(options);
        let is_full = options.take("full", BOOLEAN)?.unwrap_or_default();
        options.finish()?;
        let cache = &self.resolver.snapshot().cache;
        materialized::refresh(
            &self.database,
            cache,
            &SqlPlanner,
            name,
            RefreshOptions { is_full, round: None },
        )
    }

    fn create_cluster(
        &self,
        name: String,
        if_not_exists: bool,
        options: Vec<Setting>,
    ) -> Result<Output> {
        let mut options = Options::new(options);
        let size = options.take::<String>("size", "a size")?;
        options.finish()?;
        let mut cluster = Definition::new(Object::Cluster(name.clone()));
        let mut warnings = Vec::new();
        match size {
            Some(size) if is_materialize_size(&size) => {
                warnings.push(Warning::ClusterSizeIgnored { cluster: name.clone(), size })
            }
            size => cluster.memory_bytes = size.as_deref().map(parse_size).transpose()?,
        }
        let created = match name.eq_ignore_ascii_case(DEFAULT_CLUSTER) {
            true => Err(Error::AlreadyExists { entity: Entity::Cluster, name }),
            false => self.database.define(cluster, false),
        };
        ignore_existing(if_not_exists, created).map(|()| Output::default().with_warnings(warnings))
    }
}

fn period(clause: &str, text: &str) -> Result<Duration> {
    parse_period(text).filter(|period| !period.is_zero()).ok_or_else(|| {
        Error::invalid(format!(
            "{clause} takes a period such as '30 seconds' or '1 hour', not '{text}'"
        ))
    })
}

/// Whether `size` names one of Materialize's machines, as `25cc`, `M.1-large` and `xsmall` do.
fn is_materialize_size(size: &str) -> bool {
    let size = size.to_lowercase();
    let is_credits =
        |unit: &str| size.strip_suffix(unit).is_some_and(|number| number.parse::<u32>().is_ok());
    is_credits("cc")
        || is_credits("c")
        || size.starts_with("m.1-")
        || ["small", "medium", "large"].iter().any(|word| size.ends_with(word))
}

fn ignore_existing(if_not_exists: bool, created: Result<()>) -> Result<()> {
    match created {
        Err(Error::AlreadyExists { entity, .. }) if if_not_exists && entity != Entity::Column => {
            Ok(())
        }
        created => created,
    }
}
