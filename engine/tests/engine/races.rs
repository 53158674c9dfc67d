//! Each kind of transaction against each kind of concurrent commit.

use fragmenta::arrow::array::record_batch;
use fragmenta::arrow::datatypes::{DataType, Field};
use fragmenta::{
    CompactionOptions, CompactionOutcome, CompactionPlan, IndexOptions, IndexPlan, IndexSpec,
    RowId, Table, Version, WriteOptions, col,
};
use fragmenta_testkit::Request;

use crate::fixtures::*;
use crate::indexes::run_and_commit;

fn plan_compaction(table: &Table, target: u32) -> CompactionPlan {
    let mut options = CompactionOptions::default();
    options.target_rows_per_fragment = target;
    CompactionPlan::from_bytes(&table.plan_compaction(&options).unwrap().to_bytes()).unwrap()
}

fn finish(table: &Table, plan: &CompactionPlan) -> CompactionOutcome {
    let run = |task| {
        fragmenta::CompactionResult::from_bytes(
            &table.run_compaction_task(task).unwrap().to_bytes(),
        )
        .unwrap()
    };
    table.commit_compaction(plan, plan.tasks.iter().map(run)).unwrap()
}

fn plan_refresh(table: &Table, spec: IndexSpec) -> IndexPlan {
    table.create_index("i", spec.with("train", false)).unwrap();
    table.plan_refresh("i", &IndexOptions::new()).unwrap()
}

#[test]
fn an_append_commits_over_changes_to_rows_and_columns() {
    let (_, table) = table(4, 2);
    let append =
        table.snapshot().unwrap().prepare_append(rows(4..5), &WriteOptions::new()).unwrap();
    table.delete(col("id").eq(0)).unwrap();
    compact(&table);
    table.drop_columns(&["name"]).unwrap();
    table.add_columns(&[Field::new("name", DataType::Utf8, true)]).unwrap();
    commit(&table, append).unwrap();
    assert_eq!(ids_where(&table, col("name").is_null()), [1, 2, 3, 4]);
}

#[test]
fn updates_and_deletes_outlast_a_compaction() {
    let (_, table) = table(6, 2);
    let (update, delete) =
        (set_key(&table, &[1, 4], 99), table.snapshot().unwrap().prepare_delete([RowId::new(2)]));
    compact(&table);
    table.commit("test", [update, delete]).unwrap();
    assert_eq!(
        (ids_where(&table, col("key").eq(99)), ids(table.scan().unwrap())),
        (vec![1, 4], vec![0, 1, 3, 4, 5])
    );
}

#[test]
fn a_change_conflicts_only_on_its_own_rows_and_the_fields_that_it_read_or_wrote() {
    let (_, table) = table(4, 4);
    let [same_cell, other_row, deleted_row] = [0, 1, 3].map(|row| set_key(&table, &[row], 7));
    let (other_column, read_it) =
        (set_name(&table, &[0], "x"), set_name(&table, &[0], "y").depending_on(["key"]).unwrap());
    let [by_key, gone] = [col("key").eq(0), col("id").eq(3)]
        .map(|filter| table.snapshot().unwrap().prepare_delete_where(&filter).unwrap());
    commit(&table, set_key(&table, &[0], 5)).unwrap();
    table.delete(col("id").eq(3)).unwrap();

    [same_cell, deleted_row, read_it, by_key, gone]
        .into_iter()
        .for_each(|change| assert_conflict(commit(&table, change)));
    table.commit("test", [other_row, other_column]).unwrap();
    assert_eq!(
        (
            ids_where(&table, col("key").eq(7)),
            ids_where(&table, col("key").eq(5).and(col("name").eq("x")))
        ),
        (vec![1], vec![0])
    );
}

#[test]
fn an_upsert_conflicts_only_when_one_of_its_keys_arrives() {
    let (_, table) = table(3, 3);
    let upsert = |key: i64| {
        table
            .snapshot()
            .unwrap()
            .prepare_upsert(
                record_batch!(("id", Int64, [50]), ("key", Int64, [key])).unwrap(),
                &["key"],
                &WriteOptions::new(),
            )
            .unwrap()
    };
    let [inserted, updated_to, neither] = [5, 6, 7].map(upsert);
    table.append(rows(5..6)).unwrap();
    commit(&table, set_key(&table, &[0], 6)).unwrap();
    assert_conflict(table.commit("upsert", inserted));
    assert_conflict(table.commit("upsert", updated_to));
    assert_eq!(table.commit("upsert", neither).unwrap().rows_inserted, 1);
}

#[test]
fn a_compaction_carries_later_layers_and_deletions_over() {
    let (_, table) = table(8, 2);
    let plan = plan_compaction(&table, 5);
    commit(&table, set_key(&table, &[1, 2, 6], 50)).unwrap();
    commit(&table, set_key(&table, &[2, 7], 60)).unwrap();
    table.delete(col("id").is_in([0, 4, 5])).unwrap();
    assert_eq!(finish(&table, &plan).fragments_added, 2);
    assert_eq!([50, 60].map(|key| ids_where(&table, col("key").eq(key))), [[1, 6], [2, 7]]);
    assert_eq!(ids(table.scan().unwrap()), [1, 2, 3, 6, 7]);
    assert_sound(&table);
}

#[test]
fn a_fold_that_lands_under_a_newer_layer_does_not_undo_it_in_a_compaction() {
    let (_, table) = table(20, 20);
    commit(&table, set_key(&table, &[0, 19], 50)).unwrap();
    // This update is prepared while there are too few layers to fold, so it only adds one.
    let early = set_key(&table, &[19], 60);
    (1..8).for_each(|row| _ = commit(&table, set_key(&table, &[row], 50)).unwrap());
    let folding = set_name(&table, &[15], "folds");
    commit(&table, early).unwrap();
    let plan = plan_compaction(&table, 100);
    commit(&table, folding).unwrap();
    assert_eq!(finish(&table, &plan).fragments_removed, 1);
    assert_eq!(ids_where(&table, col("key").eq(60)), [19]);
}

#[test]
fn a_group_that_another_compaction_took_is_left_out() {
    let (_, table) = table(8, 2);
    let (ours, theirs) = (plan_compaction(&table, 4), plan_compaction(&table, 4));
    table
        .commit_compaction(&theirs, [table.run_compaction_task(&theirs.tasks[0]).unwrap()])
        .unwrap();
    let outcome = finish(&table, &ours);
    assert_eq!((outcome.fragments_removed, outcome.fragments_added), (2, 1));
    assert_eq!(ids(table.scan().unwrap()), (0..8).collect::<Vec<_>>());
}

#[test]
fn a_segment_leaves_out_rows_whose_key_changed_and_no_others() {
    let (_, table) = table(6, 3);
    let plan = plan_refresh(&table, IndexSpec::btree("key"));
    table.commit("test", [set_key(&table, &[1], 99), set_name(&table, &[2], "x")]).unwrap();
    compact(&table);
    let outcome = run_and_commit(&table, &plan).unwrap();
    assert_eq!((outcome.rows_indexed, outcome.warnings.len()), (5, 0));
    assert_eq!(
        (ids_where(&table, col("key").eq(1)), ids_where(&table, col("key").eq(99))),
        (vec![], vec![1])
    );
}

#[test]
fn a_retired_fragment_is_named_and_not_counted() {
    let (_, table) = table(6, 2);
    let plan = plan_refresh(&table, IndexSpec::btree("key"));
    table.delete(col("id").is_in([2, 3])).unwrap();
    let outcome = run_and_commit(&table, &plan).unwrap();
    assert_eq!(outcome.fragments_indexed, 2);
    assert_eq!(
        outcome.warnings[0].to_string(),
        "index 'i' leaves out what was retired during its build: fragment 1"
    );
}

#[test]
fn a_refresh_whose_fragments_were_all_retired_fails() {
    let (_, table) = table(6, 2);
    let plan = plan_refresh(&table, IndexSpec::zonemap("key"));
    compact(&table);
    assert_conflict(run_and_commit(&table, &plan));
    assert_eq!(version(&table), 3);
}

#[test]
fn a_merged_segment_covers_only_what_its_inputs_still_do() {
    let (_, table) = table(6, 3);
    table.create_index("i", IndexSpec::bitmap("key").with("num_segments", 2)).unwrap();
    let task =
        fragmenta::MergeTask::from_bytes(&table.plan_merge("i", None).unwrap().unwrap().to_bytes())
            .unwrap();
    let merged =
        fragmenta::MergeResult::from_bytes(&table.run_merge_task(&task).unwrap().to_bytes())
            .unwrap();
    commit(&table, set_key(&table, &[4], 99)).unwrap();
    table.refresh_index("i").unwrap();
    table.commit_merge(merged).unwrap();
    assert_eq!(
        table.indexes().unwrap()[0].segments.iter().map(|segment| segment.rows).collect::<Vec<_>>(),
        [1, 5]
    );
    assert_sound(&table);
}

#[test]
fn a_column_that_an_index_has_come_to_need_is_not_dropped() {
    let (store, table) = table(2, 2);
    let other_writer = reopen(&store);
    store.once(Request::is_commit, move || {
        other_writer.create_index("late", IndexSpec::btree("key")).map(|_| None).unwrap()
    });
    assert_eq!(
        table.drop_columns(&["key"]).unwrap_err().to_string(),
        "column 'key' is needed by index 'late'"
    );

    let plan = table.plan_index("i", &IndexSpec::btree("name")).unwrap();
    table.drop_columns(&["name"]).unwrap();
    assert_conflict(run_and_commit(&table, &plan));
}

#[test]
fn everything_conflicts_with_a_restore_or_an_overwrite() {
    let resets: [fn(&Table); 2] = [
        |table| _ = table.restore(Version::new(1)).unwrap(),
        |table| _ = table.overwrite(rows(0..4), &WriteOptions::new()).unwrap(),
    ];
    for reset in resets {
        let (_, table) = table(4, 2);
        let (update, index, compaction) = (
            set_key(&table, &[0], 1),
            table.plan_index("i", &IndexSpec::btree("id")).unwrap(),
            plan_compaction(&table, 9),
        );
        let append =
            table.snapshot().unwrap().prepare_append(rows(4..5), &WriteOptions::new()).unwrap();
        reset(&table);
        [update, append].into_iter().for_each(|change| assert_conflict(commit(&table, change)));
        assert_conflict(run_and_commit(&table, &index));
        assert_conflict(table.commit_compaction(
            &compaction,
            [table.run_compaction_task(&compaction.tasks[0]).unwrap()],
        ));
    }
}

#[test]
fn a_call_that_meets_a_conflict_starts_over() {
    let (store, table) = table(2, 2);
    let other_writer = reopen(&store);
    store.once(Request::is_commit, move || {
        other_writer.overwrite(rows(7..8), &WriteOptions::new()).map(|_| None).unwrap()
    });
    table.append(rows(8..9)).unwrap();
    assert_eq!(ids(table.scan().unwrap()), [7, 8]);
}

#[test]
fn a_change_commits_once() {
    let (_, table) = table(1, 1);
    let [first, second] = [1, 2].map(|id| {
        table.snapshot().unwrap().prepare_append(rows(id..id + 1), &WriteOptions::new()).unwrap()
    });
    assert_eq!(commit(&table, first.clone()).unwrap(), commit(&table, first.clone()).unwrap());
    assert!(
        table
            .commit("test", [first, second])
            .unwrap_err()
            .to_string()
            .contains("was committed already")
    );
    assert_eq!(ids(table.scan().unwrap()), [0, 1]);
}
