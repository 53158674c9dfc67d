//! Every method against the model, over random types, NULLs, filters and partial coverage.

use std::cmp::Ordering;
use std::sync::Arc;

use fragmenta::arrow::datatypes::{Field, Schema, SchemaRef};
use fragmenta::{IndexOptions, IndexPlan, IndexSpec, Order, Table, WriteOptions};
use fragmenta_indexes::{METHODS, method};
use fragmenta_testkit::{
    Cell, Comparison, Filter, Model, OpenDatabase, Random, Row, TestStore, rows_of, seeded,
    strategies,
};
use proptest::prelude::*;

use crate::fixtures::assert_sound;

/// The number of methods that precede the ranked ones, which have their own suites.
const SCALAR: usize = 8;

/// Commits only some of a plan's tasks, which leaves holes anywhere in the coverage.
fn run_some(table: &Table, plan: &IndexPlan, random: &mut Random) {
    let results = plan
        .tasks
        .iter()
        .filter(|_| !random.one_in(3))
        .map(|task| table.run_index_task(task).unwrap());
    table.commit_index(plan, results).unwrap();
}

fn with_small_pages(name: &str, spec: IndexSpec, random: &mut Random) -> IndexSpec {
    let options = method(name).unwrap().options().iter().map(|option| option.name());
    let sizes = options.filter(|name| {
        ["zone_size", "rows_per_zone", "number_of_items", "page_size"].contains(name)
    });
    let spec = sizes.fold(spec, |spec, size| spec.with(size, 2 + random.below(8)));
    match name == "btree" && random.one_in(3) {
        true => spec.with("build_mode", "range").with("rows_per_range", 3 + random.below(20)),
        false => spec.with("num_segments", 3),
    }
}

/// Appends three times, builds the indexes in part each time, and calls `check` on each state.
fn grow(
    schema: &SchemaRef,
    specs: &[IndexSpec],
    random: &mut Random,
    check: impl Fn(&Table, &Model, &mut Random),
) {
    let (table, mut model) =
        (TestStore::new().open().create_table("t", schema.clone()).unwrap(), Model::new(schema));
    for round in 0..3 {
        let count = random.below(60);
        let rows = random.batch(schema, count);
        table
            .append_with(
                rows.clone(),
                &WriteOptions::new().rows_per_fragment(5 + random.below(40) as u32),
            )
            .unwrap();
        model.append(&rows);
        for (name, spec) in ["i", "j", "k"].iter().zip(specs) {
            match round {
                0 => run_some(&table, &table.plan_index(name, spec).unwrap(), random),
                2 if random.one_in(2) => drop(table.optimize_index(name, None).unwrap()),
                _ => run_some(
                    &table,
                    &table
                        .plan_refresh(name, &IndexOptions::new().with("num_segments", 2))
                        .unwrap(),
                    random,
                ),
            }
        }
        check(&table, &model, random);
    }
    assert_sound(&table);
}

fn check_filter(table: &Table, model: &Model, filter: &Filter, random: &mut Random) {
    let (scan, expected) =
        (table.scan().unwrap().filter(filter.to_predicate()), model.select(filter));
    assert_eq!(rows_of(&scan.collect().unwrap()), expected, "{}", scan.explain().unwrap());
    assert_eq!(scan.count().unwrap(), expected.len() as u64);
    let limit = random.below(expected.len() + 2);
    let (scan, expected) = (scan.limit(limit as u64), &expected[..limit.min(expected.len())]);
    assert_eq!(
        (rows_of(&scan.collect().unwrap()), scan.count().unwrap()),
        (expected.to_vec(), expected.len() as u64)
    );
}

/// Sorts by one or two of the first two columns.
fn check_order(table: &Table, model: &Model, filter: &Filter, random: &mut Random) {
    let columns = random.pick(&[&[0][..], &[1], &[0, 1], &[1, 0]]);
    let ways: Vec<(usize, bool, bool)> =
        columns.iter().map(|at| (*at, random.one_in(2), random.one_in(2))).collect();
    let compare = |a: &Row, b: &Row, (at, is_ascending, nulls_first): (usize, bool, bool)| match a
        [at]
        .compare(&b[at])
    {
        Some(order) => {
            if is_ascending {
                order
            } else {
                order.reverse()
            }
        }
        None => ((a[at] == Cell::Null) != nulls_first).cmp(&((b[at] == Cell::Null) != nulls_first)),
    };
    let (mut expected, limit) = (model.select(filter), random.pick(&[0, 1, 1, 3, 20, 500]));
    expected.sort_by(|a, b| {
        ways.iter().fold(Ordering::Equal, |order, way| order.then(compare(a, b, *way)))
    });
    expected.truncate(limit);

    let order = ways.iter().map(|(at, is_ascending, nulls_first)| {
        let column = &model.columns()[*at];
        if *is_ascending { Order::ascending(column) } else { Order::descending(column) }
            .nulls_first(*nulls_first)
    });
    let scan =
        table.scan().unwrap().filter(filter.to_predicate()).order_by(order).limit(limit as u64);
    assert_eq!(rows_of(&scan.collect().unwrap()), expected, "{}", scan.explain().unwrap());
}

proptest! {
    #![proptest_config(seeded(160))]

    #[test]
    fn indexes_never_change_an_answer(method in prop::sample::select(&METHODS[..SCALAR]), mut random in strategies::random()) {
        let ((mut fields, key), other) = (random.indexable(method.name()), random.pick(&METHODS[..4]).name());
        fields.push(Field::new("other", random.pick(&Random::ordered_types()), true));
        let schema = Arc::new(Schema::new(fields));
        let specs = [(method.name(), key), (other, "other".into())].map(|(name, key)| with_small_pages(name, IndexSpec::new(name, [key]), &mut random));
        grow(&schema, &specs, &mut random, |table, model, random| {
            (0..9).for_each(|depth| check_filter(table, model, &random.filter(&schema, depth % 3), random));
        });
    }

    #[test]
    fn a_btree_on_several_keys_filters_and_sorts_as_the_model_does(mut random in strategies::random()) {
        let fields = ["a", "b", "c"].map(|name| Field::new(name, random.pick(&Random::ordered_types()), true));
        let (schema, keys) = (Arc::new(Schema::new(fields.to_vec())), random.pick(&[&["a"][..], &["a", "b"], &["b", "a"], &["a", "b", "c"]]));
        let spec = with_small_pages("btree", IndexSpec::new("btree", keys), &mut random);
        grow(&schema, &[spec], &mut random, |table, model, random| {
            for round in 0..8 {
                let pinned = keys[..round % keys.len()].iter().map(|key| {
                    let field = schema.field_with_name(key).unwrap();
                    match random.below(4) {
                        0 => Filter::IsNull(key.to_string()),
                        1 => Filter::In(key.to_string(), random.array(field, 4)),
                        _ => Filter::Compare(key.to_string(), Comparison::Eq, random.array(field, 1)),
                    }
                });
                let mut parts: Vec<Filter> = pinned.collect();
                parts.extend((round > 1).then(|| random.filter(&schema, round / 6)));
                check_filter(table, model, &Filter::All(parts.clone()), random);
                check_order(table, model, &Filter::All(parts), random);
            }
        });
    }
}
