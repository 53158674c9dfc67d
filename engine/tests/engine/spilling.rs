//! Changes give the same rows whether they fit in memory or spill.

use std::collections::BTreeMap;
use std::sync::Arc;

use fragmenta::arrow::array::{
    ArrayRef, AsArray, Int64Array, RecordBatch, StringArray, UInt64Array,
};
use fragmenta::arrow::datatypes::{Int64Type, UInt64Type};
use fragmenta::{Database, Error, Table, WriteOptions, col};
use fragmenta_memory::Reservation;
use fragmenta_testkit::Random;

const LIMIT: u64 = 64 << 20;

/// The cells `key`, `n` and `text`.
type Row = (Option<i64>, Option<i64>, Option<String>);

/// A database with the minimum memory limit. If `is_full`, all of it is reserved, so a change of over 1 MiB spills.
fn database(is_full: bool) -> (Database, Reservation) {
    let database = Database::in_memory().with_memory_limit(LIMIT).unwrap();
    let mut other = database.memory().reservation();
    other.resize(if is_full { LIMIT as usize } else { 0 });
    (database, other)
}

fn text(random: &mut Random) -> Option<String> {
    (random.below(9) > 0).then(|| format!("{:0300}", random.below(1 << 30)))
}

fn batch(rows: &[Row], names: &[&str]) -> RecordBatch {
    let columns: [(&str, ArrayRef); 3] = [
        ("key", Arc::new(Int64Array::from_iter(rows.iter().map(|row| row.0)))),
        ("n", Arc::new(Int64Array::from_iter(rows.iter().map(|row| row.1)))),
        ("text", Arc::new(StringArray::from_iter(rows.iter().map(|row| row.2.as_ref())))),
    ];
    let named = columns.into_iter().filter(|(name, _)| names.contains(name));
    RecordBatch::try_from_iter_with_nullable(named.map(|(name, cells)| (name, cells, true)))
        .unwrap()
}

fn rows_of(table: &Table) -> Vec<Row> {
    let all = table.scan().unwrap().collect().unwrap();
    let numbers = |at: usize| all.column(at).as_primitive::<Int64Type>().iter();
    let texts = all.column(2).as_string::<i32>().iter().map(|text| text.map(str::to_owned));
    numbers(0).zip(numbers(1)).zip(texts).map(|((key, n), text)| (key, n, text)).collect()
}

const ALL: [&str; 3] = ["key", "n", "text"];

#[test]
fn an_upsert_of_repeated_null_and_partial_rows_follows_the_model() {
    for is_full in [false, true] {
        let (mut random, (database, other)) = (Random::new(1), database(is_full));
        let key = |random: &mut Random, keys| match random.below(20) {
            0 => None,
            1..6 => Some(7),
            _ => Some(random.below(keys) as i64),
        };
        let mut model: Vec<Row> =
            (0..6000).map(|n| (key(&mut random, 9000), Some(n), text(&mut random))).collect();
        let options = WriteOptions::new().rows_per_fragment(1000);
        let table = database.create_table_with("t", batch(&model, &ALL), &options).unwrap();

        // For each key, or each row with none: the position of its last row, and the cells that its rows name.
        let (mut batches, mut merged, mut position) = (Vec::new(), BTreeMap::new(), 0);
        for _ in 0..60 {
            let names =
                random.pick(&[&ALL[..], &ALL[..], &["key", "n"], &["key", "text"], &["key"]]);
            let count = random.below(1200);
            let rows = (0..count)
                .map(|n| (key(&mut random, 18_000), Some(-(n as i64)), text(&mut random)));
            let rows: Vec<Row> = rows.collect();
            batches.push(batch(&rows, names));
            for (key, n, text) in rows {
                position += 1;
                let cells = merged.entry(key.ok_or(position)).or_insert((0, None, None));
                cells.0 = position;
                cells.1 = names.contains(&"n").then_some(n).or(cells.1);
                cells.2 = names.contains(&"text").then_some(text).or(cells.2.take());
            }
        }
        let mut new = merged.clone();
        for (key, n, text) in &mut model {
            if let Some(key) = *key
                && let Some((_, new_n, new_text)) = merged.get(&Ok(key))
            {
                (*n, *text) = (new_n.unwrap_or(*n), new_text.clone().unwrap_or(text.take()));
                new.remove(&Ok(key));
            }
        }
        let mut new = Vec::from_iter(new);
        new.sort_by_key(|(_, (position, ..))| *position);
        model.extend(
            new.into_iter().map(|(key, (_, n, text))| (key.ok(), n.flatten(), text.flatten())),
        );

        table.upsert(batches, &["key"], &options).unwrap();
        assert!(rows_of(&table) == model, "is_full: {is_full}");
        assert_eq!(database.memory().reserved(), other.bytes());
    }
}

#[test]
fn cells_in_any_order_reach_fragments_whose_ids_interleave() {
    for is_full in [false, true] {
        let (mut random, (database, _other)) = (Random::new(2), database(is_full));
        let mut model: Vec<Row> = (0..20_000).map(|key| (Some(key), Some(key % 3), None)).collect();
        let options = WriteOptions::new().partition_by(["n"]);
        let table = database.create_table_with("t", batch(&model[..5000], &ALL), &options).unwrap();
        for rows in model[5000..].chunks(5000) {
            table.append(batch(rows, &ALL)).unwrap();
        }
        table.compact(&fragmenta::CompactionOptions::default()).unwrap();
        table.delete(col("key").lt(100)).unwrap();

        // The first round keeps each row in its partition, and the second moves some.
        for names in [&["text"][..], &["n", "text"]] {
            let snapshot = table.snapshot().unwrap();
            let live = snapshot.scan().select(["_rowid", "key"]).collect().unwrap();
            let (mut ids, mut cells) = (vec![u64::MAX], vec![(None, Some(0), None)]);
            for _ in 0..30_000 {
                let at = random.below(live.num_rows());
                let row = &mut model[live.column(1).as_primitive::<Int64Type>().value(at) as usize];
                row.1 = if names.len() == 2 { Some(random.below(4) as i64) } else { row.1 };
                row.2 = text(&mut random);
                ids.push(live.column(0).as_primitive::<UInt64Type>().value(at));
                cells.push(row.clone());
            }
            let (ids, cells) = (Arc::new(UInt64Array::from(ids)) as ArrayRef, batch(&cells, names));
            let columns = names.iter().copied().zip(cells.columns().to_vec());
            let cells = RecordBatch::try_from_iter(columns.chain([("_rowid", ids)])).unwrap();
            table.commit("update", [snapshot.prepare_update(cells).unwrap()]).unwrap();
            let mut rows = rows_of(&table);
            rows.sort();
            assert!(rows == model[100..], "is_full: {is_full}, {names:?}");
        }
    }
}

#[test]
fn spilled_keys_conflict_with_just_the_rows_that_have_them() {
    let (database, _other) = database(true);
    let rows = |keys: std::ops::Range<i64>| {
        batch(&Vec::from_iter(keys.map(|key| (Some(key * 2), None, None))), &["key"])
    };
    let table = database.create_table("t", rows(0..1)).unwrap();
    let guard =
        table.snapshot().unwrap().prepare_delete([]).guarding_keys(rows(1..200_000)).unwrap();
    let commit = || {
        let append = table.snapshot().unwrap().prepare_append(rows(0..1), &WriteOptions::new());
        table.commit("guarded", [guard.clone(), append.unwrap()])
    };
    table.append(rows(200_000..201_000)).unwrap();
    commit().unwrap();
    table.append(rows(150_000..150_001)).unwrap();
    assert!(matches!(commit(), Err(Error::Conflict { .. })));
}

#[test]
fn an_update_by_a_function_gets_its_rows_in_batches() {
    let (mut random, (database, _other)) = (Random::new(3), database(true));
    let mut model: Vec<Row> = (0..20_000).map(|n| (Some(n), None, text(&mut random))).collect();
    let table = database.create_table("t", batch(&model, &ALL)).unwrap();
    let outcome = table.update(col("key").gt(9), &["key", "text"], |old| {
        assert!(old.get_array_memory_size() < 4 << 20);
        Ok(RecordBatch::try_from_iter([("n", old.column(0).clone())])?)
    });
    assert_eq!(outcome.unwrap().rows_updated, 19_990);
    model[10..].iter_mut().for_each(|row| row.1 = row.0);
    assert!(rows_of(&table) == model);
}

#[test]
fn a_sorted_scan_of_more_rows_than_fit_names_the_limit() {
    let (database, _other) = database(true);
    let rows = Vec::from_iter((0..20_000).map(|key| (Some(key), None, None)));
    let table = database.create_table("t", batch(&rows, &["key"])).unwrap();
    let sorted = table.scan().unwrap().order_by([fragmenta::Order::descending("key")]);
    let error = sorted.collect().unwrap_err();
    assert!(matches!(error, Error::MemoryLimit { .. }) && error.to_string().contains("64 MiB"));
    assert_eq!(sorted.clone().limit(5).collect().unwrap().num_rows(), 5);
    assert_eq!(sorted.filter(col("key").lt(9)).collect().unwrap().num_rows(), 9);
}
