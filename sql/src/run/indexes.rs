//! The statements on indexes.

use std::sync::Arc;

use datafusion::arrow::array::{Float64Array, ListBuilder, StringBuilder};
use fragmenta::{
    Database, Entity, Error, IndexOptions, IndexSpec, IndexStatus, Operand, Result, Table,
};

use super::upkeep::{COUNT, Settings};
use crate::output::{Output, counts, texts};
use crate::provider::Operands;
use crate::syntax::{IndexCommand, Setting};

pub(super) fn run(table: &Table, command: IndexCommand) -> Result<Output> {
    match command {
        IndexCommand::Create { name, method, keys, options, replace, if_not_exists } => {
            let snapshot = table.snapshot()?;
            let keys = keys
                .into_iter()
                .map(|key| Operands::key(&snapshot, key))
                .collect::<Result<Vec<Operand>>>()?;
            let spec =
                options.iter().fold(IndexSpec::new(&method, keys), |spec, (option, value)| {
                    spec.with(option, value)
                });
            let name = name.unwrap_or_else(|| spec.default_name());
            let (fragments, warnings) = match table
                .create_index(&name, if replace { spec.replacing() } else { spec })
            {
                Err(Error::AlreadyExists { .. }) if if_not_exists => (0, Vec::new()),
                created => created.map(|outcome| (outcome.fragments_indexed, outcome.warnings))?,
            };
            Ok(Output::of([
                ("fragments_indexed", counts([fragments])),
                ("index_name", texts([name])),
            ])?
            .with_warnings(warnings))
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
        IndexCommand::Drop { name, if_exists } => {
            dropped(table.drop_index(&name).map(|_| name), if_exists)
        }
        IndexCommand::Optimize { name, options } => {
            let mut options = Settings::new(options);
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
        IndexCommand::Show => show(&table.indexes()?),
    }
}

/// Drops the one index of this name, in whichever table it is.
pub(super) fn drop_anywhere(database: &Database, name: String, if_exists: bool) -> Result<Output> {
    let (mut owners, mut known) = (Vec::new(), Vec::new());
    for table in database.table_names()?.iter().map(|table| database.table(table)) {
        let table = table?;
        let names: Vec<String> = table.indexes()?.into_iter().map(|index| index.name).collect();
        owners.extend(
            names.iter().any(|own| own.to_lowercase() == name.to_lowercase()).then_some(table),
        );
        known.extend(names);
    }
    match &owners[..] {
        [] => dropped(Err(Error::not_found(Entity::Index, &name, known)), if_exists),
        [table] => run(table, IndexCommand::Drop { name, if_exists }),
        several => {
            let tables: Vec<String> =
                several.iter().map(|table| table.name().to_string()).collect();
            Err(Error::invalid(format!(
                "the tables {} each have an index '{name}'; use ALTER TABLE … DROP INDEX",
                tables.join(", ")
            )))
        }
    }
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

fn show(indexes: &[IndexStatus]) -> Result<Output> {
    let mut fields = ListBuilder::new(StringBuilder::new());
    indexes.iter().for_each(|index| fields.append_value(index.keys.iter().map(Some)));
    let each = |count: fn(&IndexStatus) -> u64| counts(indexes.iter().map(count));
    Output::of([
        ("name", texts(indexes.iter().map(|index| &index.name))),
        ("fields", Arc::new(fields.finish())),
        ("index_type", texts(indexes.iter().map(|index| &index.method))),
        ("num_indexed_fragments", each(|index| index.indexed_fragments)),
        ("num_indexed_rows", each(|index| index.indexed_rows)),
        ("num_unindexed_fragments", each(|index| index.unindexed_fragments)),
        ("num_unindexed_rows", each(|index| index.unindexed_rows)),
        (
            "indexed_percent",
            Arc::new(indexes.iter().map(IndexStatus::indexed_percent).collect::<Float64Array>()),
        ),
        ("num_segments", each(|index| index.segments.len() as u64)),
        ("size_bytes", each(IndexStatus::size_bytes)),
    ])
}
