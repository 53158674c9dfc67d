//! Restores and repairs the tables that a history has left, and checks that they keep their rows and their keys.

use fragmenta::{Database, Error, RepairOptions, Result, Snapshot, Table};

use super::execute::{contents, execute};
use super::record::{Action, Contents, Name, PARTITIONED, PLAIN, Statement};
use crate::simulation::database::damage_in;
use crate::{OpenDatabase, Random, TestStore};

/// Takes each table back to a random version, on a copy of `store`. Then loses every segment, and repairs the copy.
pub(super) fn check_recovery(store: &TestStore, random: &mut Random) -> Result<()> {
    let store = store.copy();
    let mut restored = Vec::new();
    for name in [PLAIN, PARTITIONED] {
        let table = store.open().table(name)?;
        let (now, then) = (table.snapshot()?, random_version(&table, random)?);
        let (version, keys) = (then.version(), then.constraints()?);
        let has_every_key = now.constraints()?.iter().all(|key| keys.contains(key));
        match table.restore(version) {
            Err(Error::InvalidInput { .. }) if !has_every_key => {}
            outcome => assert!(outcome.map(|_| has_every_key)?, "version {version} lacks a key"),
        }
        let expected = contents(if has_every_key { &then } else { &now })?;
        check_table(&store.open(), name, &expected)?;
        restored.push((name, expected));
    }
    store.lose(|path| path.ends_with(".segment"));
    let findings = store.open().repair(&RepairOptions::default())?;
    assert!(findings.iter().all(|finding| finding.is_mended), "{findings:?}");
    let database = store.open();
    restored.iter().try_for_each(|(name, expected)| check_table(&database, name, expected))?;
    damage_in(&database)?.pop().map_or(Ok(()), Err)
}

/// Returns one of the versions that no vacuum has removed.
fn random_version(table: &Table, random: &mut Random) -> Result<Snapshot> {
    let mut kept = vec![table.snapshot()?];
    for entry in table.history()? {
        match table.snapshot_at(entry.version) {
            Err(Error::InvalidInput { .. }) => {}
            version => kept.push(version?),
        }
    }
    Ok(kept.swap_remove(random.below(kept.len())))
}

/// Checks that a table holds `expected`, and refuses each of those rows as a duplicate.
fn check_table(database: &Database, table: Name, expected: &Contents) -> Result<()> {
    assert_eq!(&contents(&database.snapshot(table)?)?, expected);
    for row in &expected.rows {
        let outcome = execute(database, &Statement { table, action: Action::Insert(vec![*row]) });
        assert!(matches!(outcome, Err(Error::Constraint { .. })), "{row:?} again: {outcome:?}");
    }
    Ok(())
}
