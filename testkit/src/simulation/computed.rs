//! The chain of computed columns, `y` from `a` and `z` from `y`, and which of their rows should be stale.

use std::cell::Cell as Slot;
use std::rc::Rc;
use std::sync::Arc;

use fragmenta::arrow::array::AsArray;
use fragmenta::arrow::datatypes::{DataType, Int64Type, i256};
use fragmenta::{ColumnOptions, Function, RowId, Snapshot};
use fragmenta_filter::Expression;

use super::Truth;
use super::jobs::{Effect, Next, Run, at_once, done, then};
use super::table::filter;
use crate::{Cell, Filter, Random};

/// Each column and its input.
pub(super) const CHAIN: [(&str, &str); 2] = [("y", "a"), ("z", "y")];

/// The versions of the function, of which the first is the one to start with.
pub(super) const FACTORS: [u32; 2] = [2, 3];

/// A column's function, and the model's clock when it got that.
#[derive(Clone, Copy)]
pub(super) struct Definition {
    pub(super) factor: u32,
    pub(super) since: u64,
}

/// Multiplies by its version.
pub(super) fn scale(factor: u32) -> Function {
    Function::new("scale", factor, DataType::Int64, move |rows| {
        Ok(Arc::new(
            rows.column(0)
                .as_primitive::<Int64Type>()
                .unary::<_, Int64Type>(|input| input * i64::from(factor)),
        ))
    })
}

impl Truth {
    fn is_stale(&self, link: usize, row: RowId) -> bool {
        let (column, input) = CHAIN[link];
        let outdated_at = self.model.changed_at(row, input).max(self.definitions[link].since);
        self.model.written_at(row, column) <= outdated_at || self.is_waiting(link, row)
    }

    fn is_waiting(&self, link: usize, row: RowId) -> bool {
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

/// The name and the effect of a change of the rows that pass `filter`. The engine may refuse the change if the
/// filter reads `y` while that has stale cells, and must if current values would pick other rows.
pub(super) fn unless_stale(
    truth: &Truth,
    filter: &Filter,
    (name, effect): (&'static str, Effect),
) -> (&'static str, Effect) {
    let (stale, mut current) = (truth.stale(0), truth.model.clone());
    if stale.is_empty() || !filter.columns().iter().any(|name| name == "y") {
        return (name, effect);
    }
    stale.iter().for_each(|row| current.update(&[*row], "y", |_| truth.value(0, *row)));
    let must_refuse: Effect = Rc::new(|_, _| panic!("a change went by a stale cell"));
    let is_harmless = current.matching(filter) == truth.model.matching(filter);
    ("change by a stale column?", if is_harmless { effect } else { must_refuse })
}

/// A new version of a column's function, or a refresh of one column alone, of its stale rows or of chosen ones.
pub(super) fn job(random: &mut Random, truth: &Truth) -> (&'static str, Effect, Run) {
    let (link, factor) = (random.pick(&[0, 0, 1]), random.pick(&FACTORS));
    let (column, input) = CHAIN[link];
    if random.one_in(10) {
        let effect: Effect = Rc::new(move |truth, _| {
            truth.definitions[link] = Definition { factor, since: truth.model.clock() }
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
            (truth.model.matching(filter), ColumnOptions::new().filter(filter.to_predicate()))
        }
        None => (truth.stale(link), ColumnOptions::new()),
    };
    let (ran_on, recomputes) = (Rc::new(Slot::new(0)), chosen.is_some());
    let version = ran_on.clone();
    let effect: Effect = Rc::new(move |truth, versions| {
        let then = &versions[version.get() - 1];
        for row in planned.iter().copied() {
            let was_computed =
                (recomputes || then.is_stale(link, row)) && !then.is_waiting(link, row);
            let is_untouched = [column, input]
                .iter()
                .all(|name| then.model.written_at(row, name) == truth.model.written_at(row, name));
            if was_computed && is_untouched && truth.model.rows().contains_key(&row) {
                let value = truth.value(link, row);
                truth.model.update(&[row], column, |_| value.clone());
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

/// Exactly the right rows are stale, and every other cell is what its stored input gives.
pub(super) fn assert_current(head: &Snapshot, truth: &Truth) {
    for (link, (column, _)) in CHAIN.into_iter().enumerate() {
        let stale = head.stale_rows(column).expect("the column is computed");
        assert_eq!(stale, truth.stale(link), "the stale rows of {column}");
        for row in truth.model.rows().keys().filter(|row| !stale.contains(row)) {
            assert_eq!(
                *truth.model.cell(*row, column),
                truth.value(link, *row),
                "{column} in row {row}"
            );
        }
    }
}
