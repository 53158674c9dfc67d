//! Every method against the model, over random types, NULLs, filters and partial coverage.

use fragmenta::{IndexOptions, IndexPlan, IndexSpec, Table, WriteOptions};
use fragmenta_indexes::METHODS;
use fragmenta_testkit::{Model, Random, TestStore, rows_of, seeded, strategies};
use proptest::prelude::*;

/// Commits only some of a plan's tasks, which leaves holes anywhere in the coverage.
fn run_some(table: &Table, plan: &IndexPlan, random: &mut Random) {
    let results = plan
        .tasks
        .iter()
        .filter(|_| !random.one_in(3))
        .map(|task| table.run_index_task(task).unwrap());
    table.commit_index(plan, results).unwrap();
}

proptest! {
    #![proptest_config(seeded(120))]

    #[test]
    fn indexes_never_change_an_answer(schema in strategies::schema(), mut random in strategies::random()) {
        let table = TestStore::new().open().create_table("t", schema.clone())?;
        let mut model = Model::new(&schema);
        for round in 0..3 {
            let count = random.below(60);
            let rows = random.batch(&schema, count);
            table.append_with(rows.clone(), &WriteOptions::new().rows_per_fragment(5 + random.below(40) as u32))?;
            model.append(&rows);

            for key in ["c0", "c1"] {
                if round == 0 {
                    let method = random.pick(METHODS);
                    let sizes = method.options().iter().filter(|option| ["zone_size", "rows_per_zone"].contains(&option.name()));
                    let spec = sizes.fold(IndexSpec::new(method.name(), [key]), |spec, size| spec.with(size.name(), 1 + random.below(8)));
                    run_some(&table, &table.plan_index(key, &spec.with("num_segments", 3))?, &mut random);
                } else {
                    run_some(&table, &table.plan_refresh(key, &IndexOptions::new().with("num_segments", 2))?, &mut random);
                }
            }
            for depth in 0..6 {
                let filter = random.filter(&schema, depth % 3);
                let (scan, expected) = (table.scan()?.filter(filter.to_predicate()), model.select(&filter));
                prop_assert_eq!(&rows_of(&scan.collect()?), &expected, "{}", scan.explain()?);
                prop_assert_eq!(scan.count()?, expected.len() as u64);
                let limit = random.below(expected.len() + 2);
                prop_assert_eq!(rows_of(&scan.limit(limit as u64).collect()?), &expected[..limit.min(expected.len())]);
            }
        }
    }
}
