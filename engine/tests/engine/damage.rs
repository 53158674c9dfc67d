//! A damaged file gives the right answer or an error that names it.

use std::collections::BTreeMap;

use fragmenta::arrow::array::RecordBatch;
use fragmenta::{Error, IndexSpec, Result, col};
use fragmenta_testkit::{OpenDatabase, Random, TestStore};

use crate::fixtures::{rows, table};

/// Both logs have a checkpoint and an edit after it, and the table has an index of each method.
fn database() -> TestStore {
    let (store, table) = table(120, 60);
    for (method, key) in [("btree", "name"), ("bitmap", "key"), ("zonemap", "id")] {
        table.create_index(method, IndexSpec::new(method, [key])).unwrap();
    }
    let db = store.open();
    for _ in 0..32 {
        table.create_index("passing", IndexSpec::btree("id").with("train", false)).unwrap();
        table.drop_index("passing").unwrap();
        db.create_table("passing", rows(0..0)).unwrap();
        db.drop_table("passing").unwrap();
    }
    table.append(rows(120..125)).unwrap();
    for _ in 0..32 {
        db.create_table("passing", rows(0..0)).unwrap();
        db.drop_table("passing").unwrap();
    }
    store
}

fn answers(store: &TestStore) -> Result<Vec<RecordBatch>> {
    let table = store.open().table("t")?;
    let filters = [
        col("name").ge("name 3").or(col("name").is_null()),
        col("key").ne(4).or(col("key").is_null()),
        col("id").lt(70),
    ];
    filters.into_iter().map(|filter| table.scan()?.filter(filter).collect()).collect()
}

#[test]
fn damage_to_any_kind_of_file_is_noticed_or_harmless() {
    let (store, mut random) = (database(), Random::new(1));
    store.take_requests();
    let expected = answers(&store).unwrap();
    let read: Vec<String> = store.take_requests().into_iter().map(|request| request.path).collect();

    let mut noticed: BTreeMap<String, usize> = BTreeMap::new();
    for path in store.paths().into_iter().filter(|path| read.contains(path)) {
        let intact = store.file(&path).unwrap();
        let flips = (0..60).map(|_| {
            let mut flipped = intact.to_vec();
            flipped[random.below(intact.len())] ^= 1 << random.below(8);
            flipped
        });
        let cuts = [0, 1, intact.len() / 2, intact.len() - 1].map(|len| intact[..len].to_vec());
        for damaged in flips.chain(cuts).chain([vec![0; intact.len()]]) {
            store.overwrite(&path, Some(&damaged));
            match answers(&store) {
                Ok(found) => assert_eq!(found, expected, "{path}"),
                Err(Error::Corrupt { file, .. }) if file == path => {
                    *noticed
                        .entry(format!(
                            "{} {}",
                            path.split('/').next().unwrap(),
                            path.rsplit('.').next().unwrap()
                        ))
                        .or_default() += 1;
                }
                Err(other) => panic!("{path}: {other}"),
            }
        }
        store.overwrite(&path, Some(&intact));
    }
    // A damaged checkpoint fails no read, because the logs are intact.
    let kinds = ["catalog edit", "tables edits", "tables parquet", "tables segment"];
    assert_eq!(noticed.keys().collect::<Vec<_>>(), kinds);
    assert!(noticed.values().all(|count| *count >= 60), "{noticed:?}");
}

#[test]
fn a_file_that_is_missing_or_swapped_with_another_is_noticed() {
    let store = database();
    for kind in [".parquet", ".segment"] {
        let paths: Vec<String> =
            store.paths().into_iter().filter(|path| path.ends_with(kind)).collect();
        let other = store.file(&paths[paths.len() - 1]).filter(|_| paths.len() > 1);
        for content in [None, other.as_deref()] {
            let damaged = store.copy();
            damaged.overwrite(&paths[0], content);
            assert!(
                matches!(answers(&damaged), Err(Error::Corrupt { file, .. }) if file == paths[0]),
                "{}",
                paths[0]
            );
        }
    }
}
