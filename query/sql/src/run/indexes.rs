//! Runs the statements that create, refresh, optimize, drop and show indexes. All functions here block.

use std::sync::Arc;

use datafusion::arrow::array::{Float64Array, ListBuilder, StringBuilder};
use fragmenta::{
    Constraint, Entity, Error, IndexOptions, IndexSpec, IndexStatus, Operand, Result, Rule,
    Snapshot, Table, TableName,
};
use fragmenta_filter::Formula;
use fragmenta_format::{Definition, Object};
use fragmenta_provider::Operands;
use fragmenta_views::keys_of;

use super::Runner;
use super::options::{COUNT, Options};
use super::views::ARRANGEMENT;
use crate::output::{Output, counts, texts};
use crate::syntax::{CreateIndex, IndexCommand, Setting};

impl Runner {
    pub(super) fn index(&self, on: &TableName, command: IndexCommand) -> Result<Output> {
        let snapshot = self.resolver.snapshot();
        let arrangements = snapshot.arrangements(on, None)?;
        let is_arrangement = |name: &str| {
            arrangements
                .iter()
                .any(|arrangement| arrangement.object.name().to_lowercase() == name.to_lowercase())
        };
        match command {
            IndexCommand::Create(index) if self.is_arrangement(on, &index)? => {
                created(0, self.create_arrangement(on, &index)?)
            }
            IndexCommand::Create(CreateIndex { name: Some(name), if_not_exists, .. })
                if is_arrangement(&name) =>
            {
                if if_not_exists {
                    created(0, name)
                } else {
                    Err(Error::AlreadyExists { entity: Entity::Index, name })
                }
            }
            IndexCommand::Drop { name, if_exists, cascade }
                if is_arrangement(&name) || snapshot.view(on)?.is_some() =>
            {
                dropped(
                    self.database
                        .drop_object(&Object::Arrangement(on.clone(), name.clone()), cascade)
                        .map(|()| name),
                    if_exists,
                )
            }
            IndexCommand::Refresh { name, .. } | IndexCommand::Optimize { name, .. }
                if is_arrangement(&name) =>
            {
                Err(Error::invalid(format!(
                    "index '{name}' is an arrangement, which every read brings up to date"
                )))
            }
            IndexCommand::Show => {
                let table = snapshot.view(on)?.is_none().then(|| snapshot.pin(on)).transpose()?;
                show(table.as_ref(), &arrangements)
            }
            command => run(&self.database.table(on)?, command),
        }
    }

    /// Drops the index with this name from whichever table or view has it. Fails if several have one.
    pub(super) fn drop_anywhere(
        &self,
        name: String,
        if_exists: bool,
        cascade: bool,
    ) -> Result<Output> {
        let mut all = Vec::new();
        for table in self.database.table_names()? {
            all.extend(
                self.database
                    .table(&table)?
                    .indexes()?
                    .into_iter()
                    .map(|index| (table.clone(), index.name)),
            );
        }
        for definition in self.database.definitions()? {
            if let Object::Arrangement(on, name) = definition.object.clone() {
                all.push((on, name));
            }
        }
        let owners: Vec<&TableName> = all
            .iter()
            .filter(|(_, index)| index.to_lowercase() == name.to_lowercase())
            .map(|(on, _)| on)
            .collect();
        match owners[..] {
            [] => dropped(
                Err(Error::not_found(Entity::Index, &name, all.iter().map(|(_, index)| index))),
                if_exists,
            ),
            [on] => self.index(on, IndexCommand::Drop { name, if_exists, cascade }),
            _ => {
                let tables: Vec<String> = owners.iter().map(ToString::to_string).collect();
                Err(Error::invalid(format!(
                    "the tables {} each have an index '{name}'; use ALTER TABLE … DROP INDEX",
                    tables.join(", ")
                )))
            }
        }
    }
}

fn run(table: &Table, command: IndexCommand) -> Result<Output> {
    match command {
        IndexCommand::Create(index) if index.is_unique => create_unique(table, &index),
        IndexCommand::Create(CreateIndex {
            name,
            method,
            keys,
            options,
            replace,
            if_not_exists,
            ..
        }) => {
            let snapshot = table.snapshot()?;
            let keys = keys
                .into_iter()
                .map(|key| Operands::key(&snapshot, key))
                .collect::<Result<Vec<Operand>>>()?;
            let spec = options.iter().fold(
                IndexSpec::new(method.as_deref().unwrap_or("btree"), keys),
                |spec, (option, value)| spec.with(option, value),
            );
            let name = name.unwrap_or_else(|| spec.default_name());
            let (fragments, warnings) = match table
                .create_index(&name, if replace { spec.replacing() } else { spec })
            {
                Err(Error::AlreadyExists { .. }) if if_not_exists => (0, Vec::new()),
                created => created.map(|outcome| (outcome.fragments_indexed, outcome.warnings))?,
            };
            Ok(created(fragments, name)?.with_warnings(warnings))
        }
        IndexCommand::Refresh { name, options } => {
            let outcome = table.refresh_index_with(&name, &index_options(&options))?;
            let output = Output::of([
                ("fragments_indexed", counts([outcome.fragments_indexed])),
                ("segments_added", counts([outcome.segments_added])),
                ("index_name", texts([outcome.name])),
            ]);
            Ok(output?.with_warnings(outcome.warnings))
        }
        IndexCommand::Drop { name, if_exists, .. } => {
            dropped(table.drop_index(&name).map(|_| name), if_exists)
        }
        IndexCommand::Optimize { name, options } => {
            let mut options = Options::new(options);
            let newest = options.take("num_indices_to_merge", COUNT)?;
            options.finish()?;
            let outcome = table.optimize_index(&name, newest)?;
            let output = Output::of([
                ("index_name", texts([outcome.refresh.name])),
                ("fragments_indexed", counts([outcome.refresh.fragments_indexed])),
                ("segments_before", counts([outcome.segments_before])),
                ("segments_after", counts([outcome.segments_after])),
            ]);
            Ok(output?.with_warnings(outcome.refresh.warnings))
        }
        IndexCommand::Show => show(Some(&table.snapshot()?), &[]),
    }
}

/// Adds a unique index, which is a constraint that owns a btree.
fn create_unique(table: &Table, index: &CreateIndex) -> Result<Output> {
    if let Some(method) = index.method.as_deref().filter(|method| *method != "btree") {
        return Err(Error::invalid(format!("a unique index is a btree, and cannot use {method}")));
    }
    if let Some((option, _)) = index.options.first() {
        return Err(Error::invalid(format!(
            "a unique index takes no option, and '{option}' was given"
        )));
    }
    let (fragments, name) = table.atomically("create_index", |table| {
        let head = table.snapshot()?;
        let keys = index.keys.iter().map(|key| Operands::key(&head, key.clone()));
        let rule = Rule::UniqueIndex(keys.collect::<Result<_>>()?);
        let existing = match &index.name {
            Some(name) => {
                let mut names = head.indexes().into_iter().map(|other| other.name);
                names.find(|other| other.to_lowercase() == name.to_lowercase())
            }
            None => head
                .constraints()?
                .into_iter()
                .find(|other| other.rule == rule)
                .map(|other| other.name),
        };
        match existing {
            Some(name) if index.if_not_exists => return Ok((0, name)),
            Some(name) if index.replace => drop(table.drop_index(&name)?),
            _ => {}
        }
        table.add_constraint(
            &Constraint::new(rule).named(index.name.as_deref().unwrap_or_default()),
        )?;
        let head = table.snapshot()?;
        let name = head.constraints()?.pop().map(|added| added.name).unwrap_or_default();
        let built = head.indexes().into_iter().find(|built| built.name == name);
        Ok((built.map_or(0, |built| built.indexed_fragments), name))
    })?;
    created(fragments, name)
}

fn created(fragments: u64, name: String) -> Result<Output> {
    Output::of([("fragments_indexed", counts([fragments])), ("index_name", texts([name]))])
}

fn index_options(settings: &[Setting]) -> IndexOptions {
    settings.iter().fold(IndexOptions::new(), |options, (name, value)| options.with(name, value))
}

fn dropped(name: Result<String>, if_exists: bool) -> Result<Output> {
    let name = match name {
        Err(Error::NotFound { entity: Entity::Index, .. }) if if_exists => None,
        name => Some(name?),
    };
    Output::of([("index_name", texts(&name)), ("status", texts(name.as_ref().map(|_| "dropped")))])
}

/// Lists indexes and arrangements. An arrangement has no fragments or files, so its counts are NULL.
fn show(table: Option<&Snapshot>, arrangements: &[&Arc<Definition>]) -> Result<Output> {
    let indexes = table.map(Snapshot::indexes).unwrap_or_default();
    let stored = indexes.iter().map(|index| (index.name.clone(), index.keys.clone(), Some(index)));
    let arranged = arrangements.iter().map(|arrangement| {
        (
            arrangement.object.name(),
            keys_of(arrangement, table).iter().map(Formula::to_string).collect(),
            None,
        )
    });
    let mut all: Vec<(String, Vec<String>, Option<&IndexStatus>)> =
        stored.chain(arranged).collect();
    all.sort_by(|a, b| a.0.cmp(&b.0));

    let mut fields = ListBuilder::new(StringBuilder::new());
    all.iter().for_each(|(_, keys, _)| fields.append_value(keys.iter().map(Some)));
    let statuses = || all.iter().map(|(_, _, status)| *status);
    let each = |count: fn(&IndexStatus) -> u64| counts(statuses().map(|status| status.map(count)));
    Output::of([
        ("name", texts(all.iter().map(|(name, ..)| name))),
        ("fields", Arc::new(fields.finish())),
        (
            "index_type",
            texts(statuses().map(|status| status.map_or(ARRANGEMENT, |index| &index.method))),
        ),
        ("num_indexed_fragments", each(|index| index.indexed_fragments)),
        ("num_indexed_rows", each(|index| index.indexed_rows)),
        ("num_unindexed_fragments", each(|index| index.unindexed_fragments)),
        ("num_unindexed_rows", each(|index| index.unindexed_rows)),
        (
            "indexed_percent",
            Arc::new(statuses().map(|status| status?.indexed_percent()).collect::<Float64Array>()),
        ),
        ("num_segments", each(|index| index.segments.len() as u64)),
        ("size_bytes", each(IndexStatus::size_bytes)),
    ])
}
