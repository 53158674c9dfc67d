//! The scoped index, which covers only some partitions: the jobs that change its scope, and a model of that scope.

use std::collections::BTreeMap;
use std::rc::Rc;

use fragmenta::{IndexSpec, Partitions, Snapshot};

use super::Expected;
use super::jobs::{Effect, Run, at_once, build};
use crate::{Cell, Random};

pub(super) const SCOPED: &str = "k";

/// Whether each value of the partition column is in the scope.
#[derive(Clone, Default)]
pub(super) struct Scope {
    named: BTreeMap<Cell, bool>,
    others: bool,
}

/// Returns a random job that builds or drops the index, in some partitions or in all. The table is partitioned by
/// `column`.
pub(super) fn job(
    random: &mut Random,
    column: &str,
    spec: IndexSpec,
) -> (&'static str, Effect, Run) {
    let mut value = || match (random.one_in(5), column) {
        (true, _) => (Cell::Null, None),
        (_, "a") => {
            let number = random.below(8) as i64;
            (number.into(), Some(number.to_string()))
        }
        _ => {
            let word = random.pick(&["xenon", "yak", "zebra"]);
            (Cell::Bytes(word.into()), Some(word.to_owned()))
        }
    };
    let (cells, texts): (Vec<Cell>, Vec<Option<String>>) = [value(), value()].into_iter().unzip();
    let listed =
        texts.iter().fold(Partitions::new(), |all, text| all.with([(column, text.as_deref())]));
    let set = move |is_in: bool| -> Effect {
        Rc::new(move |expected, _| {
            expected
                .scope
                .get_or_insert_default()
                .named
                .extend(cells.iter().map(|cell| (cell.clone(), is_in)))
        })
    };
    let ensure = |spec: IndexSpec| -> Run {
        Box::new(move |table| build(table.plan_ensure_index(SCOPED, &spec)?))
    };
    match random.below(8) {
        0 => (
            "drop scoped index?",
            Rc::new(|expected, _| expected.scope = None),
            at_once(|table| table.drop_index(SCOPED)),
        ),
        1 => {
            let all = Scope { named: BTreeMap::new(), others: true };
            (
                "widen to all?",
                Rc::new(move |expected, _| expected.scope = Some(all.clone())),
                ensure(spec),
            )
        }
        2..5 => {
            ("scoped drop?", set(false), at_once(move |table| table.drop_index_in(SCOPED, &listed)))
        }
        _ => ("scoped build?", set(true), ensure(spec.within(listed))),
    }
}

/// Checks that the index reports the expected number of rows outside its scope.
pub(super) fn assert_scope(head: &Snapshot, expected: &Expected) {
    let outside = |scope: &Scope| {
        let values =
            expected.model.rows().values().flat_map(|row| expected.model.partition_of(row));
        values.filter(|value| !scope.named.get(*value).unwrap_or(&scope.others)).count() as u64
    };
    let found = head.freshness().into_iter().find(|index| index.name == SCOPED);
    assert_eq!(found.map(|index| index.rows().outside), expected.scope.as_ref().map(outside));
}
