//! The example store passes the contract and the simulations, and broken variants of it fail them.

use fragmenta_custom_store::{Backend, KeyValueStore, Map, Record};
use fragmenta_test_store::check_contract;
use fragmenta_testkit::{DatabaseHistory, History};

const STEPS: usize = 30;

fn new_store() -> KeyValueStore {
    KeyValueStore::new(Map::default())
}

#[test]
fn the_store_meets_the_contract() {
    check_contract(new_store);
}

#[test]
fn the_store_passes_the_simulations() {
    for seed in 0..3 {
        History::new(seed, STEPS).check_on(new_store);
        DatabaseHistory::new(seed, STEPS).check_on(new_store);
    }
}

/// A map whose `insert_new` is replaced by a faulty one.
#[derive(Debug)]
struct Broken(Map, fn(&Map, &str, Record) -> bool);

impl Backend for Broken {
    fn get(&self, key: &str) -> Option<Record> {
        self.0.get(key)
    }

    fn insert_new(&self, key: &str, record: Record) -> bool {
        (self.1)(&self.0, key, record)
    }

    fn remove(&self, key: &str) {
        self.0.remove(key);
    }

    fn scan(&self, prefix: &str) -> Vec<(String, Record)> {
        self.0.scan(prefix)
    }
}

/// Lets the last writer of a name win, so one commit can replace another.
fn overwriting_store() -> KeyValueStore {
    KeyValueStore::new(Broken(Map::default(), |map, key, record| {
        map.remove(key);
        map.insert_new(key, record)
    }))
}

/// Drops the last byte of each Parquet file. The contract writes no such file, so only a simulation notices.
fn truncating_store() -> KeyValueStore {
    KeyValueStore::new(Broken(Map::default(), |map, key, mut record| {
        if key.ends_with(".parquet") {
            record.content.truncate(record.content.len() - 1);
        }
        map.insert_new(key, record)
    }))
}

#[test]
#[should_panic(expected = "`put_if_absent` must fail with `AlreadyExists`")]
fn the_contract_catches_a_store_that_overwrites() {
    check_contract(overwriting_store);
}

#[test]
#[should_panic(expected = "assertion `left == right` failed")]
fn the_database_simulation_catches_a_store_that_overwrites() {
    (0..3).for_each(|seed| DatabaseHistory::new(seed, STEPS).check_on(overwriting_store));
}

#[test]
#[should_panic(expected = "Corrupt")]
fn the_table_simulation_catches_a_store_that_truncates() {
    History::new(0, STEPS).check_on(truncating_store);
}
