//! The change rule for an inner join of any number of inputs, which is known as a delta join.
//!
//! With the inputs in some order, the join's delta is the sum over each input i of
//!
//! `new₁ ⋈ … ⋈ newᵢ₋₁ ⋈ Δᵢ ⋈ oldᵢ₊₁ ⋈ … ⋈ oldₙ`
//!
//! Each term starts from one input's delta, and probes the indexes of the others. No partial result is kept. The order
//! of the probes is chosen for each batch, from a sample: the input that returns the fewest rows comes next.
//!
//! The inputs' columns are *variables*. Inputs that have the same variable are joined on it, and NULL equals NULL there.

mod probe;
mod step;

use std::cmp::Reverse;
use std::fmt::{self, Display};

use datafusion::arrow::array::ArrayRef;
use fragmenta::{Database, Result};
use rayon::prelude::*;

use self::step::Term;
use super::{Scalar, list};
use crate::delta::{BATCH_ROWS, Delta, Sink};
use crate::state::{Buffer, Codec, Index, Runs, Weighted};

/// A delta is cut into batches of at least this many rows for the threads to share.
const SHARED_ROWS: usize = 1024;

#[derive(Debug, PartialEq)]
pub(crate) struct Join {
    pub(crate) variables: usize,
    /// The indexes of each input. They hold the same rows, in different orders.
    pub(crate) inputs: Vec<Vec<JoinIndex>>,
    pub(crate) comparisons: Vec<Comparison>,
    /// The other conditions, over the variables.
    pub(crate) conditions: Vec<Scalar>,
    /// The variable of each output column.
    pub(crate) output: Vec<usize>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct JoinIndex {
    /// The index's position among the inputs of the join's node.
    pub(crate) position: usize,
    /// The variable of each column.
    pub(crate) variables: Vec<usize>,
}

/// The condition that the variable `low` is at most, or below, the variable `high`. Neither is ever NULL. A probe
/// meets it by reading a range of an index.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Comparison {
    pub(crate) low: usize,
    pub(crate) high: usize,
    pub(crate) is_strict: bool,
}

/// Rows of a join of some of the inputs.
struct Partial {
    /// The values of each variable that is known and still needed.
    values: Vec<Option<ArrayRef>>,
    weights: Vec<i64>,
}

impl Join {
    /// `indexes` are the inputs of the join's node, and `output` encodes its rows.
    pub(super) fn delta(
        &self,
        indexes: &[(&Index, &Codec)],
        output: &Codec,
        database: &Database,
        emit: Sink<'_>,
    ) -> Result<()> {
        let rows_of = |input: usize| indexes[self.inputs[input][0].position].0;
        // At a build, only the last input's term has rows. So the smallest input comes last.
        let mut order = Vec::from_iter(0..self.inputs.len());
        order.sort_by_key(|input| Reverse(rows_of(*input).after().entries()));
        let term = |place: usize| {
            let mut is_new = vec![false; self.inputs.len()];
            order[..place].iter().for_each(|earlier| is_new[*earlier] = true);
            Term { join: self, indexes, start: order[place], is_new, database }
        };
        let terms = Vec::from_iter((0..order.len()).map(term).filter(Term::may_have_rows));
        if terms.len() < 2 {
            return run(&terms, emit);
        }
        // Two terms can hold a pair of rows that never existed at the same time, with opposite weights. Such pairs
        // must cancel here, before a later expression can fail on one.
        let rows = Buffer::new(database);
        run(&terms, &|delta: Delta| rows.push(output.encode_delta(delta)?))?;
        Runs::of(&rows.finish()?).emit(output, database, emit)
    }
}

fn run(terms: &[Term<'_>], emit: Sink<'_>) -> Result<()> {
    let mut sources = Vec::new();
    for term in terms {
        let share = term.delta().entries() as usize / rayon::current_num_threads() + 1;
        let max_bytes = term.database.memory().batch_bytes() / 4;
        let batches = term.delta().batches(share.clamp(SHARED_ROWS, BATCH_ROWS), max_bytes)?;
        sources.push(batches.map(move |batch| (term, batch)));
    }
    let join = |(term, batch): (&Term<'_>, Result<Weighted>)| term.join_batch(batch?, emit);
    let mut batches = sources.into_iter().flatten();
    match terms.iter().map(|term| term.delta().entries()).sum::<u64>() > SHARED_ROWS as u64 {
        true => batches.par_bridge().try_for_each(join),
        false => batches.try_for_each(join),
    }
}

impl Display for Join {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let variables = |all: &[usize]| list(all.iter().map(|variable| format!("${variable}")));
        f.write_str("Join(")?;
        for indexes in &self.inputs {
            let orders = Vec::from_iter(
                indexes.iter().map(|index| format!("[{}]", variables(&index.variables))),
            );
            write!(f, "{}; ", orders.join(" or "))?;
        }
        for Comparison { low, high, is_strict } in &self.comparisons {
            write!(f, "${low} {} ${high}; ", if *is_strict { "<" } else { "<=" })?;
        }
        self.conditions.iter().try_for_each(|condition| write!(f, "{condition}; "))?;
        write!(f, "returns {})", variables(&self.output))
    }
}
