//! The statements on views, arrangements and clusters. Their calls block.

use std::sync::Arc;

use fragmenta::{Entity, Error, Result, TableName, Warning};
use fragmenta_format::{Definition, Object};

use super::Runner;
use super::upkeep::{BOOLEAN, Settings};
use crate::output::{Output, counts, texts};
use crate::syntax::{CreateIndex, CreateView, Explained, ViewCommand};
use crate::views::{DEFAULT_CLUSTER, Moment, current_text, define, flow_of, materialized};

pub(super) const ARRANGEMENT: &str = "arrangement";

/// A definition is made again so often, if what it names is replaced meanwhile.
const ATTEMPTS: usize = 16;

impl Runner {
    pub(super) fn views(&self, command: ViewCommand) -> Result<Output> {
        let (database, names) = (&self.database, self.names());
        let done = match command {
            ViewCommand::Create(view) => {
                match self.defining(|moment| self.create_view(moment, &view)) {
                    Ok(warnings) => return Ok(Output::default().with_warnings(warnings)),
                    Err(error) => unless_there(view.if_not_exists, Err(error)),
                }
            }
            ViewCommand::CreateCluster { name, if_not_exists } => unless_there(
                if_not_exists,
                match name.eq_ignore_ascii_case(DEFAULT_CLUSTER) {
                    true => Err(Error::AlreadyExists { entity: Entity::Cluster, name }),
                    false => database.define(Definition::new(Object::Cluster(name)), false),
                },
            ),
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
                let mut options = Settings::new(options);
                let is_full = options.take("full", BOOLEAN)?.unwrap_or_default();
                options.finish()?;
                let done = materialized::refresh(
                    database,
                    &self.catalog.moment().memory,
                    &names.resolve(&name),
                    is_full,
                )?;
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
            ViewCommand::Explain(what) => return self.explain(&self.catalog.moment(), what),
        };
        done.map(|()| Output::default())
    }

    /// Whether a `CREATE INDEX` asks for an arrangement.
    pub(super) fn is_arrangement(&self, on: &TableName, index: &CreateIndex) -> Result<bool> {
        let is_asked_for = index.is_default
            || index.cluster.is_some()
            || index.method.as_deref() == Some(ARRANGEMENT);
        Ok(is_asked_for || self.catalog.moment().view(on)?.is_some())
    }

    /// Gives its name.
    pub(super) fn create_arrangement(&self, on: &TableName, index: &CreateIndex) -> Result<String> {
        self.defining(|moment| {
            let definition = self.arrangement(moment, on, index)?;
            let name = definition.object.name();
            flow_of(moment, &definition, false)?;
            let is_taken = moment.view(on)?.is_none()
                && moment
                    .pin(on)?
                    .indexes()
                    .iter()
                    .any(|other| other.name.to_lowercase() == name.to_lowercase());
            let defined = match is_taken {
                true => Err(Error::AlreadyExists { entity: Entity::Index, name: name.clone() }),
                false => self.database.define(Definition::clone(&definition), index.replace),
            };
            unless_there(index.if_not_exists, defined).map(|()| name)
        })
    }

    fn arrangement(
        &self,
        moment: &Arc<Moment>,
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
        if let Some((option, _)) = index.options.first() {
            return Err(Error::invalid(format!(
                "an arrangement takes no option, and '{option}' was given"
            )));
        }
        define::arrangement(
            moment,
            on,
            index.name.as_deref(),
            &index.keys,
            index.cluster.as_ref().unwrap_or(&self.cluster),
        )
        .map(Arc::new)
    }

    fn view(&self, moment: &Arc<Moment>, view: &CreateView) -> Result<Arc<Definition>> {
        let (names, kind) = (
            self.names(),
            if view.is_materialized { Object::MaterializedView } else { Object::View },
        );
        let mut definition = define::view(
            moment,
            kind(names.resolve(&view.name)),
            &view.query,
            &names.default_namespace,
            &view.columns,
        )?;
        if view.is_materialized {
            let cluster = view.cluster.as_ref().unwrap_or(&self.cluster);
            define::cluster_dependency(moment, cluster)?;
            define::adopt_arrangements(moment, &mut definition, cluster)?;
        }
        Ok(Arc::new(definition))
    }

    fn create_view(&self, moment: &Arc<Moment>, view: &CreateView) -> Result<Vec<Warning>> {
        let definition = self.view(moment, view)?;
        if view.is_materialized {
            let warnings = moment.stale_cells(&definition)?;
            return materialized::create(moment, definition, view.replace).map(|()| warnings);
        }
        if view.replace {
            define::check_replacement(moment, &definition)?;
        }
        self.database.define(Definition::clone(&definition), view.replace).map(|()| Vec::new())
    }

    fn defining<T>(&self, attempt: impl Fn(&Arc<Moment>) -> Result<T>) -> Result<T> {
        let attempt =
            || attempt(&Moment::new(self.database.clone(), self.catalog.moment().memory.clone()));
        (1..ATTEMPTS)
            .map(|_| attempt())
            .find(|outcome| !matches!(outcome, Err(Error::Conflict { .. })))
            .unwrap_or_else(attempt)
    }

    fn show(&self, kind: Entity) -> Result<Output> {
        let mut all = self.database.definitions()?;
        all.retain(|own| own.object.entity() == kind);
        all.sort_by_key(|own| own.object.name());
        let names = all.iter().map(|own| own.object.name());
        match kind {
            Entity::Cluster => {
                Output::of([("name", texts([DEFAULT_CLUSTER.to_owned()].into_iter().chain(names)))])
            }
            _ => {
                let queries = all.iter().map(|view| current_text(&self.catalog.moment(), view));
                let queries = queries.collect::<Result<Vec<String>>>()?;
                Output::of([("name", texts(names)), ("query", texts(queries))])
            }
        }
    }

    fn explain(&self, moment: &Arc<Moment>, what: Explained) -> Result<Output> {
        let names = self.names();
        let (definition, stored) = match what {
            Explained::NewView(view) => (self.view(moment, &view)?, None),
            Explained::NewIndex(on, index)
                if self.is_arrangement(&names.resolve(&on), &index)? =>
            {
                (self.arrangement(moment, &names.resolve(&on), &index)?, None)
            }
            Explained::NewIndex(on, _) => {
                let text = format!(
                    "none: this index is built from the files of table '{}'",
                    moment.pin(&names.resolve(&on))?.table().name()
                );
                return Output::of([
                    ("plan_type", texts(["arrangements"])),
                    ("plan", texts([text])),
                ]);
            }
            Explained::Refresh(name) => {
                let name = names.resolve(&name);
                (
                    moment.get(&Object::MaterializedView(name.clone()))?.clone(),
                    Some(moment.pin(&name)?),
                )
            }
        };
        let flow = flow_of(moment, &definition, false)?;
        let obstacle = stored.map_or(Ok(flow.obstacle().map(str::to_owned)), |view| {
            materialized::obstacle(&view, &flow)
        })?;
        let read: Vec<String> = definition
            .dependencies
            .iter()
            .filter(|dependency| dependency.object.entity() == Entity::Index)
            .map(|dependency| dependency.object.to_string())
            .collect();
        let plans = [
            obstacle.map_or("incremental".to_owned(), |reason| format!("recomputed: {reason}")),
            if read.is_empty() { "none".to_owned() } else { read.join(", ") },
            flow.plan.display_indent().to_string(),
        ];
        Output::of([
            ("plan_type", texts(["upkeep", "arrangements", "logical_plan"])),
            ("plan", texts(plans)),
        ])
    }
}

fn unless_there(if_not_exists: bool, created: Result<()>) -> Result<()> {
    match created {
        Err(Error::AlreadyExists { entity, .. }) if if_not_exists && entity != Entity::Column => {
            Ok(())
        }
        created => created,
    }
}
