//! What changes cost, the fragment API, the change feed, and `verify`.

use std::sync::Arc;

use fragmenta::arrow::array::record_batch;
use fragmenta::{
    CompactionOptions, Error, FragmentId, IndexSpec, Table, Version, WriteOptions, col,
};
use fragmenta_indexes::METHODS;
use fragmenta_testkit::{
    Cell, Model, OpenDatabase, TestStore, Verb, cells_of, rows_of, seeded, strategies,
};
use proptest::prelude::*;

use crate::fixtures::*;

fn layers(table: &Table) -> usize {
    table.snapshot().unwrap().fragments()[0].metadata().files.len()
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn cells_of_any_type_survive_updates_merges_and_compaction(schema in strategies::schema(), mut random in strategies::random()) {
        let (rows, options) = (random.batch(&schema, 20), WriteOptions::new().rows_per_fragment(7));
        let table = TestStore::new().open().create_table_with("t", rows.clone(), &options)?;
        let mut model = Model::new(&schema);
        model.append(&rows);
        let first = model.clone();
        table.create_index("i", IndexSpec::new(random.pick(&METHODS[..4]).name(), ["c1"]))?;
        for _ in 0..3 {
            let more = random.batch(&schema, 6);
            table.upsert(more.clone(), &["c0"], &options)?;
            model.upsert(&more, "c0");
        }
        table.optimize_index("i", None)?;
        let mut feed: Vec<_> = table.changes(Version::new(1), table.snapshot()?.version())?.flat_map(|batch| rows_of(&batch.unwrap())).collect();
        feed.sort();
        prop_assert_eq!(feed, model.changes_since(&first));
        compact(&table);
        prop_assert_eq!(rows_of(&table.scan()?.collect()?), model.rows().values().cloned().collect::<Vec<_>>());
        assert_sound(&table);
    }
}

#[test]
fn an_update_writes_only_its_cells_and_layers_do_not_pile_up() {
    let (store, table) = table(20_000, 5000);
    store.take_requests();
    commit(&table, set_key(&table, &[1, 6000, 19_000], 99)).unwrap();
    let uploads: Vec<u64> = store
        .take_requests()
        .iter()
        .filter(|request| request.verb == Verb::Upload && request.path.contains("/data/"))
        .map(|request| request.range.end)
        .collect();
    assert!(matches!(uploads[..], [..1000]), "{uploads:?}");

    (0..20).for_each(|key| _ = commit(&table, set_key(&table, &[1], key)).unwrap());
    assert_eq!(layers(&table), 2);
    for row in 2..40 {
        commit(&table, set_key(&table, &[row], 99)).unwrap();
        assert!(layers(&table) <= 9);
    }
    assert_eq!(
        ids_where(&table, col("key").eq(99)),
        (2..40).chain([6000, 19_000]).collect::<Vec<_>>()
    );
}

#[test]
fn a_compaction_touches_no_index_and_a_merge_no_layer_where_segments_keep_their_keys() {
    for method in METHODS {
        let (store, table) = table(100, 10);
        table.create_index("i", spec(method.name(), "key").with("num_segments", 5)).unwrap();
        table.delete(col("id").lt(15)).unwrap();
        let client = store.client();
        let (table, touches) =
            (client.open().with_compiler(Arc::new(Casts)).table("t").unwrap(), |kind: &str| {
                client.take_requests().iter().any(|request| request.path.ends_with(kind))
            });
        assert_eq!(table.optimize_index("i", None).unwrap().segments_after, 1);
        assert_eq!(touches(".parquet"), !method.can_merge());
        assert_eq!(table.plan_merge("i", None).unwrap(), None);

        assert_eq!(compact(&table).fragments_removed, 9);
        assert!(!touches(".segment"));
        assert_eq!(
            table.indexes().unwrap()[0].indexed_rows,
            if ["zonemap", "bloomfilter"].contains(&method.name()) { 0 } else { 85 }
        );
    }
}

#[test]
fn compaction_heeds_its_options() {
    let run = |change: &dyn Fn(&mut CompactionOptions)| {
        let (_, table) = table(60, 10);
        table.delete(col("id").lt(2)).unwrap();
        let mut options = CompactionOptions::default();
        change(&mut options);
        let outcome = table.compact(&options).unwrap();
        (outcome.fragments_removed, outcome.fragments_added)
    };
    let file_bytes = table(10, 10).1.snapshot().unwrap().fragments()[0].metadata().files[0].1;
    assert_eq!(run(&|_| {}), (6, 1));
    assert_eq!(run(&|options| options.target_rows_per_fragment = 20), (6, 3));
    assert_eq!(run(&|options| options.max_source_fragments = Some(3)), (3, 1));
    let (removed, added) = run(&|options| options.max_bytes_per_file = Some(file_bytes * 5 / 2));
    assert_eq!(6 - removed + added, 3);
    assert_eq!(run(&|options| options.target_rows_per_fragment = 8), (1, 1));
    assert_eq!(
        run(&|options| (options.target_rows_per_fragment, options.materialize_deletions) =
            (8, false)),
        (0, 0)
    );
    assert_eq!(
        run(&|options| (
            options.target_rows_per_fragment,
            options.materialize_deletions_threshold
        ) = (8, 0.5)),
        (0, 0)
    );
}

#[test]
fn changes_to_fragments_commit_together() {
    let (_, table) = table(6, 2);
    let snapshot = table.snapshot().unwrap();
    let [first, second, third] =
        [0, 1, 2].map(|id| snapshot.fragment(FragmentId::new(id)).unwrap());
    assert_eq!(
        (
            second.row_count(),
            second.metadata().first_row_id.get(),
            ids(second.scan().batch_size(1))
        ),
        (2, 2, vec![2, 3])
    );

    let (thinned, left) = first.delete_rows(&[1]).unwrap();
    let (emptied, none) = third.delete_rows(&[1, 0]).unwrap();
    assert_eq!((left.map(|left| left.deleted_rows), none), (Some(1), None));
    assert!(first.delete_rows(&[2]).unwrap_err().to_string().contains("no row at offset 2"));

    let extra = record_batch!(
        ("n", Int32, [Some(2), Some(0), Some(2), None]),
        ("extra", Int64, [10, 20, 30, 40])
    )
    .unwrap();
    let [one, other] =
        [&first, &second].map(|fragment| fragment.merge_columns(extra.clone(), "id", "n").unwrap());
    let update = second
        .update_columns(
            record_batch!(("at", UInt64, [(1 << 32) + 1]), ("key", Int64, [77])).unwrap(),
            "_rowaddr",
            "at",
        )
        .unwrap();
    assert_eq!((update.columns(), update.outcome().rows_updated), (["key".to_owned()].into(), 1));
    let created = snapshot.prepare_append(rows(6..7), &WriteOptions::new()).unwrap();
    assert_eq!(
        table
            .commit("several", [thinned, emptied, one, other, update, created])
            .unwrap()
            .version
            .get(),
        2
    );

    let found = table.scan().unwrap().select(["key", "extra"]).collect().unwrap();
    assert_eq!(cells_of(found.column(0)), [0, 2, 77, 6].map(Cell::from));
    assert_eq!(cells_of(found.column(1)), [20.into(), 30.into(), Cell::Null, Cell::Null]);
}

#[test]
fn verify_names_a_damaged_file_that_only_an_old_version_needs() {
    let (store, table) = table(4, 2);
    let old = store.paths().into_iter().find(|path| path.ends_with(".parquet")).unwrap();
    compact(&table);
    assert_sound(&table);
    let mut bytes = store.file(&old).unwrap().to_vec();
    bytes[5] ^= 1;
    store.overwrite(&old, Some(&bytes));
    assert!(matches!(&table.verify().unwrap()[..], [Error::Corrupt { file, .. }] if *file == old));
}

#[test]
fn verify_notices_an_index_that_is_intact_but_wrong() {
    for method in METHODS.iter().filter(|method| !method.name().starts_with("ivf")) {
        let (_, table) = table(20, 20);
        let [by_id, by_key] =
            ["id", "key"].map(|key| table.plan_index("i", &spec(method.name(), key)).unwrap());
        let mut wrong = table.run_index_task(&by_key.tasks[0]).unwrap();
        wrong.origin = by_id.origin;
        table.commit_index(&by_id, [wrong]).unwrap();
        assert!(
            table.verify().unwrap()[0]
                .to_string()
                .ends_with("index 'i' does not agree with the table")
        );
    }
}
