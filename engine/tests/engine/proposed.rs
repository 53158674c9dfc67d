//! Finding the new rows that would break a key.

use std::collections::HashMap;
use std::sync::Arc;

use fragmenta::arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use fragmenta::arrow::datatypes::UInt64Type;
use fragmenta::{Constraint, Database, Error, WriteOptions};
use fragmenta_testkit::Random;

use crate::fixtures::*;

/// The columns `a`, `b` and `c`. One key is `a`, and the other is `b` and `c`.
type Row = (Option<i64>, Option<String>, Option<i64>);

fn batch(rows: &[Row]) -> RecordBatch {
    let columns: [(&str, ArrayRef); 3] = [
        ("a", Arc::new(Int64Array::from_iter(rows.iter().map(|row| row.0)))),
        ("b", Arc::new(StringArray::from_iter(rows.iter().map(|row| row.1.clone())))),
        ("c", Arc::new(Int64Array::from_iter(rows.iter().map(|row| row.2)))),
    ];
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, values)| (name, values, true)))
        .unwrap()
}

#[test]
fn duplicates_are_those_that_inserting_one_row_at_a_time_would_find() {
    const LIMIT: usize = 64 << 20;
    for (seed, count, range) in [(1, 6, 12), (2, 40, 100), (3, 300, 2_000), (4, 9_000, 30_000)] {
        let mut random = Random::new(seed);
        let database = Database::in_memory().with_memory_limit(LIMIT as u64).unwrap();
        let table = database.create_table("t", batch(&[])).unwrap();
        table.add_constraint(&Constraint::unique(["a"]).named("one")).unwrap();
        table.add_constraint(&Constraint::unique(["b", "c"]).named("two")).unwrap();
        let mut holders: HashMap<String, u64> = HashMap::new();
        let mut next_id = 0;
        for round in 0..3 {
            let mut number = |range| (!random.one_in(8)).then(|| random.below(range) as i64);
            let rows: Vec<Row> = (0..count)
                .map(|_| (number(range), number(range / 4).map(|n| n.to_string()), number(4)))
                .collect();
            let (first_new, mut expected, mut inserted) = (next_id, Vec::new(), Vec::new());
            for row in &rows {
                let second = row.1.as_ref().zip(row.2).map(|(b, c)| format!("two {b} {c}"));
                let keys =
                    Vec::from_iter(row.0.map(|a| format!("one {a}")).into_iter().chain(second));
                let found = Vec::from_iter(keys.iter().filter_map(|key| holders.get(key).copied()));
                expected.push((found.iter().copied().find(|id| *id < first_new), found.is_empty()));
                if found.is_empty() {
                    holders.extend(keys.into_iter().map(|key| (key, next_id)));
                    inserted.push(row.clone());
                    next_id += 1;
                }
            }

            // With all memory taken, the last round spills.
            let mut taken = database.memory().reservation();
            taken.resize(if round == 2 { LIMIT } else { 0 });
            let new = Vec::from_iter(rows.chunks(count / 2).map(batch));
            let (marked, _guards) =
                table.snapshot().unwrap().find_duplicates(new.into(), &["one", "two"]).unwrap();
            let mut marks = Vec::new();
            for batch in marked.map(Result::unwrap) {
                let stored = batch.column(3).as_primitive::<UInt64Type>();
                marks.extend(stored.iter().zip(batch.column(4).as_boolean().values()));
            }
            drop(taken);
            assert!(marks == expected, "seed {seed}, round {round}");
            table.append(batch(&inserted)).unwrap();
        }
    }
}

#[test]
fn a_key_that_was_taken_after_its_lookup_is_a_conflict_and_any_other_duplicate_is_an_error() {
    let (_, table) = table(10, 8);
    table.add_constraint(&Constraint::primary_key(["id"]).named("pk")).unwrap();
    let prepare = |new: RecordBatch| {
        let read = table.snapshot().unwrap();
        let (_, mut changes) = read.find_duplicates(new.clone().into(), &["pk"]).unwrap();
        changes.push(read.prepare_append(new, &WriteOptions::new()).unwrap());
        changes
    };
    let (raced, duplicate) = (prepare(rows(20..21)), prepare(rows(5..6)));
    table.append(rows(20..22)).unwrap();
    assert!(matches!(table.commit("test", raced), Err(Error::Conflict { .. })));
    assert!(matches!(table.commit("test", duplicate), Err(Error::Constraint { .. })));
    assert!(table.snapshot().unwrap().find_duplicates(rows(0..1).into(), &["other"]).is_err());
}
