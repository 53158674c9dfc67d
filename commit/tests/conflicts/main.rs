//! Conflicts and rebases of every [`Action`], judged by a row-by-row model of the table.
//!
//! Each step prepares a random transaction on a recent version, and commits it on the head. The model
//! predicts whether it commits, and what each cell and each coverage holds afterwards.

mod definitions;
mod files;
mod indexes;
mod model;
mod rows;
mod writer;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fastrand::Rng;
use fragmenta_commit::{Action, DatabaseLog, SystemEnvironment, TableLog, Transaction};
use fragmenta_coverage::RowSet;
use fragmenta_format::{Error, Manifest, TableId, TransactionId};
use fragmenta_store::MemoryStore;

use crate::files::Files;
use crate::model::{Effect, Model, Refusal};
use crate::writer::{Prepared, Snapshot, Writer};

const SEEDS: u64 = 100;
const STEPS: u128 = 60;

/// The number of variants of [`Action`].
const ACTIONS: usize = 26;

fn prepare(writer: &mut Writer<'_>, is_view: bool) -> Option<Prepared> {
    if writer.read.model.columns.is_empty() {
        return writer.create_table();
    }
    let prepared = match writer.rng.u32(0..100) {
        0..12 => writer.append(),
        12..18 => writer.delete(),
        18..36 => writer.update(),
        36..40 => writer.move_rows(),
        40..48 => writer.compact(),
        48..54 => writer.fold(),
        54..58 => writer.create_index(),
        58..64 => writer.add_segment(),
        64..67 => writer.merge_segments(),
        67 => writer.drop_index(),
        68..70 => writer.widen_index(),
        70..72 => writer.narrow_index(),
        72..75 => writer.set_generator(),
        75..83 => writer.compute(),
        83..85 => writer.abandon(),
        85..87 => writer.add_column(),
        87..89 => writer.drop_column(),
        89 => writer.rename_column(),
        90..92 => writer.set_tag(),
        92 => writer.set_property(),
        93 => writer.raise_floors(),
        94 => writer.restore(),
        95..97 => writer.overwrite(),
        97..99 => writer.replace(),
        _ => writer.create_table(),
    }?;
    let refreshes = is_view && prepared.changes_contents && writer.rng.u8(0..4) > 0;
    Some(if refreshes { writer.in_refresh(prepared) } else { prepared })
}

/// Applies the rules that hold for every transaction, and then the transaction's own.
fn predict(
    prepared: &Prepared,
    transaction: &Transaction,
    head: &mut Model,
) -> Result<Effect, Refusal> {
    if head.reset_at > transaction.read && !prepared.survives_reset {
        return Err(Refusal::Conflict);
    }
    if transaction.read < head.floors.writer && prepared.has_files {
        return Err(Refusal::Conflict);
    }
    let is_computed = prepared.column.is_some_and(|column| head.computed.contains_key(&column));
    if head.lineage.is_some() && prepared.changes_contents && !is_computed {
        return Err(Refusal::Invalid);
    }
    head.version = head.version.next();
    (prepared.rule)(head)
}

fn refusal_of(error: Error) -> Refusal {
    match error {
        Error::Conflict { .. } => Refusal::Conflict,
        Error::InvalidInput { .. } => Refusal::Invalid,
        Error::NotFound { .. } => Refusal::NotFound,
        Error::AlreadyExists { .. } => Refusal::AlreadyExists,
        other => panic!("unexpected error: {other}"),
    }
}

fn assert_agrees(manifest: &Manifest, model: &Model, files: &Files) {
    manifest.check().unwrap();
    let columns = manifest.schema().columns().map(|(id, field)| (id, field.name().clone()));
    assert_eq!(BTreeMap::from_iter(columns), model.columns);
    let live = manifest.fragments().live();
    assert_eq!(*live, model.rows.keys().copied().collect::<RowSet>());
    for fragment in manifest.fragments().iter() {
        for id in fragment.live().iter() {
            let row = &model.rows[&id];
            assert_eq!(fragment.partition, row.partition);
            for field in model.columns.keys() {
                assert_eq!(files.cell(fragment, id, *field), row.cell(*field), "row {id}");
            }
        }
    }

    assert_eq!(manifest.computed().len(), model.computed.len());
    for (field, expected) in &model.computed {
        let column = manifest.computed_by_id(*field).unwrap();
        assert_eq!(column.generator, expected.generator);
        assert_eq!(model.live(column.coverage.rows().iter()), model.live(expected.current.clone()));
    }
    assert_eq!(manifest.indexes().len(), model.indexes.len());
    for (name, expected) in &model.indexes {
        let index = manifest.index(name).unwrap();
        assert_eq!(index.definition.scope, expected.scope());
        let mut covered = BTreeMap::new();
        for segment in &index.segments {
            for id in model.live(segment.coverage.rows().iter()) {
                let key = files.value(&segment.file, &segment.built, id, expected.key);
                assert_eq!(key, model.rows[&id].cell(expected.key), "a stale key is covered");
                covered.insert(id, segment.file.name.clone());
            }
        }
        let mut expected = expected.covered.clone();
        expected.retain(|id, _| live.contains(*id));
        assert_eq!(covered, expected);
    }

    assert_eq!(*manifest.tags(), model.tags);
    assert_eq!(*manifest.properties(), model.properties);
    assert_eq!(manifest.floors(), model.floors);
    assert_eq!(manifest.lineage(), model.lineage.as_ref());
}

/// The names of the actions that a run has seen commit after a rebase, and conflict.
#[derive(Default)]
struct Seen {
    rebased: BTreeSet<String>,
    conflicted: BTreeSet<String>,
}

fn name_of(action: &Action) -> String {
    format!("{action:?}").chars().take_while(char::is_ascii_alphabetic).collect()
}

fn run(seed: u64, seen: &mut Seen) {
    let store = Arc::new(MemoryStore::new());
    let open = || {
        let database = DatabaseLog::new(store.clone(), Arc::new(SystemEnvironment));
        TableLog::new(&database, TableId::new(1))
    };
    let logs = [open(), open()];
    let mut rng = Rng::with_seed(seed);
    let mut files = Files::new(logs[0].folder().clone());
    let mut history = vec![Snapshot::default()];
    for step in 1..=STEPS {
        let head = history.last().unwrap().clone();
        let lag = rng.usize(0..4).min(history.len().saturating_sub(2));
        let earlier = &history[..history.len() - lag];
        let read = earlier.last().unwrap().clone();
        let mut writer = Writer { rng: &mut rng, files: &mut files, read: read.clone(), earlier };
        let Some(prepared) = prepare(&mut writer, seed.is_multiple_of(5)) else { continue };
        let id = TransactionId::new(step);
        let mut transaction =
            Transaction::new(id, read.model.version, "test", prepared.actions.clone());
        transaction.read_fields = prepared.read_fields.clone();
        transaction.watch = prepared.watch.clone();
        let names = Vec::from_iter(transaction.actions.iter().map(name_of));
        println!("seed {seed}: {names:?} read {} of {}", transaction.read, head.model.version);

        let mut model = Model::clone(&head.model);
        let expected = predict(&prepared, &transaction, &mut model);
        let log = &logs[rng.usize(0..2)];
        let outcome = log.commit(&transaction).map_err(refusal_of);
        assert_eq!(outcome.as_ref().err(), expected.as_ref().err());
        let Ok(committed) = outcome else {
            assert_eq!(log.head().unwrap().version(), head.model.version);
            seen.conflicted
                .extend(names.into_iter().take(1).filter(|_| expected == Err(Refusal::Conflict)));
            continue;
        };
        assert_agrees(&committed.manifest, &model, &files);
        if committed.edit.is_none() {
            assert_ne!(expected, Ok(Effect::NewVersion));
            continue;
        }
        assert_ne!(expected, Ok(Effect::Skipped));
        assert_eq!(committed.version(), model.version);
        // A retry, even by the other handle, finds the transaction's own edit.
        let retried = logs[rng.usize(0..2)].commit(&transaction).unwrap();
        assert_eq!(retried.manifest, committed.manifest);
        seen.rebased.extend(names.into_iter().filter(|_| lag > 0));
        model.locate_rows(&committed.manifest);
        history.push(Snapshot { model: Arc::new(model), manifest: committed.manifest });
    }
    assert_eq!(open().head().unwrap(), history.last().unwrap().manifest);
}

#[test]
fn every_action_commits_or_conflicts_as_the_model_predicts() {
    let mut seen = Seen::default();
    (0..SEEDS).for_each(|seed| run(seed, &mut seen));
    // Only `CreateTable` cannot commit after another transaction.
    assert_eq!(seen.rebased.len(), ACTIONS - 1, "{:?}", seen.rebased);
    for name in ["Delete", "Write", "Move", "Overwrite", "Replace", "AddSegments", "Compute"] {
        assert!(seen.conflicted.contains(name), "{name} never conflicted");
    }
}
