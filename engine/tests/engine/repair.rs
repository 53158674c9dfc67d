//! What a repair keeps of a damaged table, and what it lists as lost.

use fragmenta::{Error, Finding, IndexSpec, RepairOptions, Version, WriteOptions, col};
use fragmenta_testkit::{Fault, OpenDatabase, TestStore};

use crate::fixtures::*;

fn repair(store: &TestStore, dry_run: bool, accept_loss: bool) -> Vec<Finding> {
    let mut options = RepairOptions::default();
    (options.dry_run, options.accept_loss) = (dry_run, accept_loss);
    store.client().open().repair(&options).unwrap()
}

fn files(store: &TestStore, kind: &str) -> Vec<String> {
    store.paths().into_iter().filter(|path| path.ends_with(kind)).collect()
}

fn flip(store: &TestStore, path: &str, at: usize) {
    let mut bytes = store.file(path).unwrap().to_vec();
    bytes[at] ^= 1;
    store.overwrite(path, Some(&bytes));
}

#[test]
fn a_flipped_bit_in_a_layer_costs_the_rows_of_one_page() {
    let (store, table) = table(20_000, 20_000);
    table.create_index("i", IndexSpec::btree("id")).unwrap();
    let layer = files(&store, ".parquet").remove(0);
    flip(&store, &layer, store.file(&layer).unwrap().len() / 4);
    let before = store.paths();
    let listed = repair(&store, false, false);
    assert_eq!((&listed, &before), (&repair(&store, true, true), &store.paths()));

    assert_eq!(repair(&store, false, true)[0].losses, listed[0].losses);
    let left = ids(reopen(&store).scan().unwrap());
    let gone = Vec::from_iter((0..20_000).filter(|id| left.binary_search(id).is_err()));
    assert!((1..=2048).contains(&gone.len()));
    assert_eq!(
        listed[0].losses[..1],
        [format!("{} rows, whose _rowid is {} to {}", gone.len(), gone[0], gone[gone.len() - 1])]
    );
    assert_eq!(table.indexes().unwrap()[0].unindexed_rows, 0);
    assert!(table.restore(Version::new(1)).unwrap_err().to_string().contains("a repair gave up"));
    assert_sound(&table);
}

#[test]
fn a_lost_update_costs_its_rows_and_never_shows_their_old_values() {
    let (store, table) = table(6, 6);
    commit(&table, set_key(&table, &[1, 2, 4], 99)).unwrap();
    commit(&table, set_key(&table, &[2], 98)).unwrap();
    store.lose(|path| path.contains("/data/1-"));
    assert_eq!(
        repair(&store, false, true)[0].losses,
        ["2 rows, whose _rowid is 1 or 4", "time travel to some rows of version 2"]
    );
    assert_eq!(ids(reopen(&store).scan().unwrap()), [0, 2, 3, 5]);
    assert_sound(&table);
}

#[test]
fn a_lost_file_of_earlier_versions_names_them() {
    let (store, table) = table(2, 2);
    table.create_tag("first", Version::new(1)).unwrap();
    table.overwrite(rows(5..6), &WriteOptions::new()).unwrap();
    store.lose(|path| path.contains("/data/0-"));
    let losses = ["time travel to some rows of versions 1 to 2 and of the tag 'first'"];
    assert_eq!(repair(&store, false, true)[0].losses, losses);
    assert_eq!(ids(table.scan().unwrap()), [5]);
    assert_sound(&table);
}

#[test]
fn a_lost_segment_is_built_again_and_earlier_versions_do_without_it() {
    let (store, table) = table(50, 50);
    table.create_index("i", IndexSpec::btree("id")).unwrap();
    store.lose(|path| path.ends_with(".segment"));
    assert!(
        matches!(&repair(&store, false, false)[..], [only] if only.is_mended && only.losses.is_empty())
    );
    let table = reopen(&store);
    assert_eq!(table.indexes().unwrap()[0].unindexed_rows, 0);
    assert_eq!(
        ids(table.snapshot_at(Version::new(2)).unwrap().scan().filter(col("id").eq(7))),
        [7]
    );
    table.restore(Version::new(2)).unwrap();
    assert_eq!(ids_where(&table, col("id").eq(7)), [7]);
    assert_sound(&table);
}

#[test]
fn an_entry_that_is_lost_with_its_receipt_costs_only_what_built_on_it() {
    let (store, table) = table(1, 1);
    let other = store.open().create_table("u", rows(0..1)).unwrap();
    for id in 1..4 {
        table.append(rows(id..id + 1)).unwrap();
        other.append(rows(id..id + 1)).unwrap();
    }
    store.lose(|path| path.starts_with("catalog/log/00000000000000000005"));
    let losses = ["the commits in entry 5 of the database's log", "versions 3 to 4 of table 't'"];
    assert_eq!(repair(&store, false, false)[0].losses, losses);
    assert!(repair(&store, false, true)[0].is_mended);
    table.append(rows(9..10)).unwrap();
    assert_eq!(
        (ids(reopen(&store).scan().unwrap()), ids(other.scan().unwrap())),
        (vec![0, 1, 9], vec![0, 1, 2, 3])
    );
}

#[test]
fn a_repair_that_is_killed_at_any_step_can_be_run_again() {
    let (store, table) = table(4, 2);
    table.create_index("i", IndexSpec::btree("id")).unwrap();
    let filler = store.open().create_table("filler", rows(0..1)).unwrap();
    for id in 4..7 {
        table.append(rows(id..id + 1)).unwrap();
        (0..63).for_each(|_| _ = filler.set_properties(&[("note", Some("x"))]).unwrap());
    }
    let prefix = format!("tables/{}/", table.object_id());
    let lost = [files(&store, ".edits"), files(&store, ".segment")]
        .map(|all| all.into_iter().rfind(|path| path.starts_with(&prefix)));
    let last_entry = files(&store, ".edit").pop();
    store.lose(|path| lost.iter().chain([&last_entry]).flatten().any(|other| other == path));
    for step in 0.. {
        let (damaged, writes) = (store.copy(), std::sync::atomic::AtomicUsize::new(0));
        damaged.script(move |request| {
            let is_write = request.verb == fragmenta_testkit::Verb::Put;
            (is_write && writes.fetch_add(1, std::sync::atomic::Ordering::SeqCst) == step)
                .then_some(Fault::Die)
        });
        let mut options = RepairOptions::default();
        options.accept_loss = true;
        let is_done = damaged.open().repair(&options).is_ok();
        damaged.crash();
        repair(&damaged, false, true);
        assert_eq!(
            ids_where(&reopen(&damaged), col("id").ge(3)),
            [3, 4, 5],
            "killed at step {step}"
        );
        assert_sound(&reopen(&damaged));
        if is_done {
            return assert!(step > 8);
        }
    }
}

#[test]
fn a_store_that_refuses_is_not_called_damaged() {
    let (store, table) = table(2, 2);
    store.script(|request| request.path.contains("/data/").then_some(Fault::Fail));
    assert!(matches!(table.verify(), Err(Error::Io(_))));
    assert!(matches!(store.open().repair(&RepairOptions::default()), Err(Error::Io(_))));
}
