//! The simulated computed columns, and a model of which of their rows are stale. `y` is computed from `a`, and `z` from
//! `y`.

use std::cell::Cell as Slot;
use std::rc::Rc;
use std::sync::Arc;

use fragmenta::arrow::array::AsArray;
use fragmenta::arrow::datatypes::{DataType, Int64Type, i256};
use fragmenta::{ColumnOptions, Function, RowId, Snapshot};
use fragmenta_filter::Expression;

use super::Expected;
use super::jobs::{Effect, Next, Run, at_once, done, then};
use super::table::filter;
use crate::{Cell, Filter, Random};

/// Each computed column and its input. A `link` is an index into this chain.
pub(super) const CHAIN: [(&str, &str); 2] = [("y", "a"), ("z", "y")];

/// The versions of the function `scale`. The columns start with the first.
pub(super) const FACTORS: [u32; 2] = [2, 3];

/// The version of a column's function, and the model's clock when the column was given that version.
#[derive(Clone, Copy)]
pub(super) struct Definition {
    pub(super) factor: u32,
    pub(super) since: u64,
}

/// Returns a function that multiplies its input by `factor`, which is also its version.
pub(super) fn scale(factor: u32) -> Function {
    Function::new("scale", factor, DataType::Int64, move |rows| {
        Ok(Arc::new(
            rows.column(0)
                .as_primitive::<Int64Type>()
                .unary::<_, Int64Type>(|input| input * i64::from(factor)),
        ))
    })
}

impl Expected {
    fn is_stale(&self, link: usize, row: RowId) -> bool {
        let (column, input) = CHAIN[link];
        let outdated_at = self.model.changed_at(row, input).max(self.definitions[link].since);
        self.model.written_at(row, column) <= outdated_at || self.has_stale_input(link, row)
    }

    fn has_stale_input(&self, link: usize, row: RowId) -> bool {
        link > 0 && self.is_stale(link - 1, row)
    }

    fn stale(&self, link: usize) -> Vec<RowId> {
        self.model.rows().keys().copied().filter(|row| self.is_stale(link, *row)).collect()
    }

    fn value(&self, link: usize, row: RowId) -> Cell {
        match self.model.cell(row, CHAIN[link].1) {
            Cell::Integer(input) => {
                Cell::Integer(*input * i256::from_i128(self.definitions[link].factor.into()))
            }
            _ => Cell::Null,
        }
    }
}

/// Adjusts the name and the effect of a change to the rows that pass `filter`. If the filter reads `y` while `y` has
/// stale cells, the engine may refuse the change. It must refuse if up-to-date values would select other rows.
pub(super) fn unless_stale(
    expected: &Expected,
    filter: &Filter,
    (name, effect): (&'static str, Effect),
) -> (&'static str, Effect) {
    let stale = expected.stale(0);
    let mut current = expected.model.clone();
    if stale.is_empty() || !filter.columns().iter().any(|name| name == "y") {
        return (name, effect);
    }
    stale.iter().for_each(|row| current.update(&[*row], "y", |_| expected.value(0, *row)));
    let must_refuse: Effect = Rc::new(|_, _| panic!("a change selected its rows by a stale cell"));
    let is_harmless = current.matching(filter) == expected.model.matching(filter);
    ("change by a stale column?", if is_harmless { effect } else { must_refuse })
}

/// Returns a random job that sets a column's function, or refreshes one column: its stale rows, or the rows that pass a
/// filter.
pub(super) fn job(random: &mut Random, expected: &Expected) -> (&'static str, Effect, Run) {
    let link = random.pick(&[0, 0, 1]);
    let factor = random.pick(&FACTORS);
    let (column, input) = CHAIN[link];
    if random.one_in(10) {
        let effect: Effect = Rc::new(move |expected, _| {
            expected.definitions[link] = Definition { factor, since: expected.model.clock() }
        });
        return (
            "set computation",
            effect,
            at_once(move |table| table.set_computation(column, scale(factor).of([input]))),
        );
    }
    let chosen = random.one_in(4).then(|| filter(random));
    let (planned, options) = match &chosen {
        Some(filter) => {
            (expected.model.matching(filter), ColumnOptions::new().filter(filter.to_predicate()))
        }
        None => (expected.stale(link), ColumnOptions::new()),
    };
    let ran_on = Rc::new(Slot::new(0));
    let recomputes = chosen.is_some();
    let version = ran_on.clone();
    let effect: Effect = Rc::new(move |expected, versions| {
        let then = &versions[version.get() - 1];
        for row in planned.iter().copied() {
            let was_computed =
                (recomputes || then.is_stale(link, row)) && !then.has_stale_input(link, row);
            let is_untouched = [column, input].iter().all(|name| {
                then.model.written_at(row, name) == expected.model.written_at(row, name)
            });
            if was_computed && is_untouched && expected.model.rows().contains_key(&row) {
                let value = expected.value(link, row);
                expected.model.update(&[row], column, |_| value.clone());
            }
        }
    });
    let run: Run = Box::new(move |table| {
        let Some(task) = table.plan_column_refresh(column, &options)?.stages[link].pop() else {
            return Ok(Next::Done(None));
        };
        then(move |table| {
            let result = table.run_column_task(&task)?;
            ran_on.set(result.origin.version.get() as usize);
            then(|table| Ok(done(table.commit_column_result(result)?.version)))
        })
    });
    ("refresh column", effect, run)
}

/// Checks that exactly the expected rows are stale, and that every other cell matches its stored input.
pub(super) fn assert_current(head: &Snapshot, expected: &Expected) {
    for (link, (column, _)) in CHAIN.into_iter().enumerate() {
        let stale = head.stale_rows(column).expect("the column is computed");
        assert_eq!(stale, expected.stale(link), "the stale rows of {column}");
        for row in expected.model.rows().keys().filter(|row| !stale.contains(row)) {
            assert_eq!(
                *expected.model.cell(*row, column),
                expected.value(link, *row),
                "{column} in row {row}"
            );
        }
    }
}
