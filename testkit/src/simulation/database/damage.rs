//! Losing files, and repairing the database.

use fragmenta::{Database, Error, RepairOptions, Result};

use super::operations::{Tables, observe};
use crate::{OpenDatabase, Random, TestStore};

/// All the damage that `verify` finds.
pub(super) fn damage_in(database: &Database) -> Result<Vec<Error>> {
    let mut damage = database.verify_log()?;
    for name in if damage.is_empty() { database.table_names()? } else { Vec::new() } {
        damage.extend(database.table(name)?.verify()?);
    }
    Ok(damage)
}

/// Loses one file of any kind, a run of entries, or an entry together with its receipt. It gives their paths.
fn lose(store: &TestStore, random: &mut Random) -> Vec<String> {
    let paths = store.paths();
    let extension = |path: &String| {
        path.rsplit('.').next().and_then(|end| end.split('-').next()).map(str::to_owned)
    };
    let mut kinds = Vec::from_iter(paths.iter().map(extension));
    kinds.sort();
    kinds.dedup();
    let kind = random.pick(&kinds);
    let alike = Vec::from_iter(paths.iter().filter(|path| extension(path) == kind).cloned());
    let first = if random.one_in(3) { alike.len() - 1 } else { random.below(alike.len()) };
    let mut lost = vec![alike[first].clone()];
    match (lost[0].strip_suffix("edit"), random.below(3)) {
        (Some(_), 0) => lost = alike[first..].iter().take(1 + random.below(70)).cloned().collect(),
        (Some(entry), 1) if first + 1 < alike.len() => {
            lost = paths.iter().filter(|path| path.starts_with(entry)).cloned().collect()
        }
        _ => {}
    }
    store.lose(|path| lost.iter().any(|own| own == path));
    lost
}

/// After a loss, a reader gets the right answer or an error. A repair then restores the answers, or lists a loss.
pub(super) fn check_loss(store: &TestStore, random: &mut Random, expected: &Tables) {
    let lost = lose(store, random);
    match observe(&store.open()) {
        Ok(found) => assert_eq!(&found, expected, "the loss of {lost:?} was silent"),
        Err(Error::Corrupt { .. }) => {
            assert!(
                !damage_in(&store.open()).expect("the store works").is_empty(),
                "verify missed the loss of {lost:?}"
            );
        }
        Err(error) => panic!("the loss of {lost:?} is not called damage: {error}"),
    }
    let repair = |accept_loss| {
        let mut options = RepairOptions::default();
        options.accept_loss = accept_loss;
        store
            .open()
            .repair(&options)
            .unwrap_or_else(|error| panic!("{lost:?} cannot be repaired: {error}"))
    };
    let listed = repair(false);
    assert!(
        listed.iter().all(|finding| finding.is_mended == finding.losses.is_empty()),
        "{lost:?}: {listed:?}"
    );
    let findings = repair(true);
    let database = store.open();
    for beyond in findings.iter().filter(|finding| !finding.is_mended) {
        let table = beyond.table.clone().expect("the database's log can be mended");
        database
            .drop_object(&fragmenta_format::Object::Table(table), true)
            .expect("a damaged table can be dropped");
    }
    for finding in findings
        .iter()
        .filter(|finding| finding.losses.iter().any(|loss| loss.contains("of the tag")))
    {
        let table = database.table(finding.table.as_ref().expect("a tag has a table"));
        table.and_then(|table| table.drop_tag("kept")).expect("the tag is still there");
    }
    let damage = damage_in(&database).expect("the store works");
    assert!(damage.is_empty(), "after the loss of {lost:?} and {findings:?}: {damage:?}");

    let (mut found, mut expected) =
        (observe(&database).expect("it was repaired"), expected.clone());
    for finding in findings.iter().filter(|finding| !finding.losses.is_empty()) {
        let Some(table) = &finding.table else { return };
        found.remove(table.table());
        expected.remove(table.table());
    }
    assert_eq!(found, expected, "the repair of {lost:?} lost more than {findings:?}");
}
