//! Runs the statements on a table that need no query, such as `OPTIMIZE`, `VACUUM`, `RESTORE` and those on tags and
//! properties.

use std::num::{NonZeroU32, NonZeroU64, NonZeroUsize};

use datafusion::prelude::SessionContext;
use fragmenta::{
    CompactionOptions, Entity, Error, Result, Rule, Table, Timestamp, VacuumOptions, Version,
};

use super::options::{BOOLEAN, COUNT, Options, POSITIVE};
use crate::output::{Output, counts, texts};
use crate::planning::snapshot_as_of;
use crate::syntax::{TableCommand, TagMode};

pub(super) fn run(
    table: &Table,
    command: TableCommand,
    context: &SessionContext,
) -> Result<Output> {
    let committed = match command {
        TableCommand::Optimize(options) => return optimize(table, Options::new(options)),
        TableCommand::Vacuum(options) => return vacuum(table, Options::new(options)),
        TableCommand::ShowProperties => {
            let snapshot = table.snapshot()?;
            return Output::of([
                ("key", texts(snapshot.properties().keys())),
                ("value", texts(snapshot.properties().values())),
            ]);
        }
        TableCommand::DropColumns { if_exists, names } => {
            let head = table.snapshot()?;
            let names = names
                .iter()
                .map(String::as_str)
                .filter(|name| !if_exists || head.schema().fields().find(name).is_some());
            table.drop_columns(&names.collect::<Vec<&str>>())
        }
        TableCommand::RenameColumn(name, new_name) => table.rename_column(&name, &new_name),
        TableCommand::DropConstraint { name, if_exists } => match table.drop_constraint(&name) {
            Err(Error::NotFound { entity: Entity::Constraint, .. }) if if_exists => {
                return Ok(Output::default());
            }
            dropped => dropped,
        },
        TableCommand::DropPrimaryKey => drop_primary_key(table),
        TableCommand::SetTag { name, mode, version } => {
            let tagged = version.map_or_else(
                || table.snapshot(),
                |version| snapshot_as_of(table, &version, context),
            )?;
            set_tag(table, &name, mode, tagged.version())
        }
        TableCommand::DropTag(tag) => table.drop_tag(&tag),
        TableCommand::Restore(version) => {
            table.restore(snapshot_as_of(table, &version, context)?.version())
        }
        TableCommand::SetProperties(properties) => table.set_properties(
            &properties
                .iter()
                .map(|(name, value)| (name.as_str(), value.as_deref()))
                .collect::<Vec<_>>(),
        ),
    };
    committed.map(|_| Output::default())
}

fn drop_primary_key(table: &Table) -> Result<Version> {
    let constraints = table.snapshot()?.constraints()?;
    match constraints.iter().find(|constraint| matches!(constraint.rule, Rule::PrimaryKey(_))) {
        Some(key) => table.drop_constraint(&key.name),
        None => Err(Error::invalid(format!("table '{}' has no primary key", table.name()))),
    }
}

fn set_tag(table: &Table, name: &str, mode: TagMode, version: Version) -> Result<Version> {
    match mode {
        TagMode::Create => table.create_tag(name, version),
        TagMode::CreateIfAbsent => match table.create_tag(name, version) {
            Err(Error::AlreadyExists { entity: Entity::Tag, .. }) => Ok(version),
            created => created,
        },
        TagMode::CreateOrReplace => table.replace_tag(name, version),
        TagMode::Replace => {
            let head = table.snapshot()?;
            match head.tags().contains_key(&name.to_lowercase()) {
                true => table.replace_tag(name, version),
                false => Err(Error::not_found(Entity::Tag, name, head.tags().keys())),
            }
        }
    }
}

fn optimize(table: &Table, mut given: Options) -> Result<Output> {
    let mut options = CompactionOptions::default();
    options.target_rows_per_fragment = given
        .take("target_rows_per_fragment", POSITIVE)?
        .map_or(options.target_rows_per_fragment, NonZeroU32::get);
    options.max_bytes_per_file = given.take("max_bytes_per_file", POSITIVE)?.map(NonZeroU64::get);
    options.materialize_deletions =
        given.take("materialize_deletions", BOOLEAN)?.unwrap_or(options.materialize_deletions);
    options.materialize_deletions_threshold = given
        .take("materialize_deletions_threshold", "a number from 0 to 1")?
        .unwrap_or(options.materialize_deletions_threshold);
    options.max_source_fragments =
        given.take("max_source_fragments", POSITIVE)?.map(NonZeroUsize::get);
    given.finish()?;
    let outcome = table.compact(&options)?;
    Output::of([
        ("fragments_removed", counts([outcome.fragments_removed])),
        ("fragments_added", counts([outcome.fragments_added])),
        ("files_removed", counts([outcome.files_removed])),
        ("files_added", counts([outcome.fragments_added])),
    ])
}

fn vacuum(table: &Table, mut given: Options) -> Result<Output> {
    let mut options = VacuumOptions::default();
    options.before_version = given.take("before_version", COUNT)?.map(Version::new);
    options.before_timestamp = given
        .take("before_timestamp_millis", COUNT)?
        .map(|millis: i64| Timestamp::new(millis.saturating_mul(1000)));
    options.delete_unverified = given.take("delete_unverified", BOOLEAN)?.unwrap_or_default();
    options.purge = given.take("purge", BOOLEAN)?.unwrap_or_default();
    options.dry_run = given.take("dry_run", BOOLEAN)?.unwrap_or_default();
    given.finish()?;
    let outcome = table.vacuum(&options)?;
    Output::of([
        ("bytes_removed", counts([outcome.bytes_removed])),
        ("old_versions", counts([outcome.old_versions])),
    ])
}
