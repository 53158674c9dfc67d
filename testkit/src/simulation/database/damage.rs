//! Deletes files at random, and checks that the loss is detected and can be repaired.

use fragmenta::{Database, Error, RepairOptions, Result};

use super::operations::{Tables, observe};
use crate::{OpenDatabase, Random, TestStore};

/// Returns all the damage that verifying the log and the tables finds.
pub(in crate::simulation) fn damage_in(database: &Database) -> Result<Vec<Error>> {
    let mut damage = database.verify_log()?;
    for name in if damage.is_empty() { database.table_names()? } else { Vec::new() } {
        damage.extend(database.table(name)?.verify()?);
    }
    Ok(damage)
}

/// Deletes one file of any kind, a run of log entries, or an entry together with its receipt. Returns their paths.
fn lose(store: &TestStore, random: &mut Random) -> Vec<String> {
    let paths = store.paths();
    let extension = |path: &String| {
        path.rsplit('.').next().and_then(|end| end.split('-').next()).map(str::to_owned)
    };
    let mut kinds = Vec::from_iter(paths.iter().map(extension));
    kinds.sort();
    kinds.dedup();
    let kind = random.pick(&kinds);
    let same_kind = Vec::from_iter(paths.iter().filter(|path| extension(path) == kind).cloned());
    let first = if random.one_in(3) { same_kind.len() - 1 } else { random.below(same_kind.len()) };
    let mut lost = vec![same_kind[first].clone()];
    match (lost[0].strip_suffix("edit"), random.below(3)) {
        (Some(_), 0) => {
            lost = same_kind[first..].iter().take(1 + random.below(70)).cloned().collect()
        }
        (Some(entry), 1) if first + 1 < same_kind.len() => {
            lost = paths.iter().filter(|path| path.starts_with(entry)).cloned().collect()
        }
        _ => {}
    }
    store.lose(|path| lost.iter().any(|lost_path| lost_path == path));
    lost
}

/// Loses some files, and checks that a reader gets the right answer or an error. Then checks that a repair restores the
/// answers, or reports what was lost.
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
        Err(error) => panic!("the loss of {lost:?} is not reported as corruption: {error}"),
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
    for unrepaired in findings.iter().filter(|finding| !finding.is_mended) {
        let table = unrepaired.table.clone().expect("the database's log can be mended");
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

    let mut found = observe(&database).expect("it was repaired");
    let mut expected = expected.clone();
    for finding in findings.iter().filter(|finding| !finding.losses.is_empty()) {
        let Some(table) = &finding.table else { return };
        found.remove(table.table());
        expected.remove(table.table());
    }
    assert_eq!(found, expected, "the repair of {lost:?} lost more than {findings:?}");
}
