//! Compares a method's builds, merges and searches with the model.

use fastrand::Rng;
use fragmenta_filter::Query;
use fragmenta_format::{Error, Options};
use fragmenta_indexes::{Budget, MergeInput, Method, Renumbering, may_match, resolve_options};

use crate::Segment;
use crate::sample::{Key, KeyType};

/// The minimum number of builds. A method that accepts few types gets several builds of each.
const MIN_BUILDS: usize = 36;

/// The number of filters that are drawn for each build. A method may serve only some of them.
const FILTERS: u32 = 24;

/// A violation of the contract of [`Method`]. The message names the rule, the key's type and the filter.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Failure(String);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(error.to_string())
    }
}

fn ensure(holds: bool, violation: &str) -> Result<(), Failure> {
    if holds { Ok(()) } else { Err(Failure(violation.to_owned())) }
}

/// Runs the suite on `method` with `options`, and returns the first violation. The method need not be registered.
///
/// The rules, for built segments and for merged ones:
///
/// - Each row is in exactly one of the segments that were written.
/// - A search returns every matching row, and every row that it is sure of matches. An exact method is sure of all.
/// - [`Method::min_matches`] and the segment's key bounds agree with the rows.
/// - A merge drops dead rows and renumbers the others.
/// - Under a small memory budget, a build or merge either works or fails with [`Error::MemoryLimit`].
///
/// Segments have a few hundred rows at most, so choose options that make pages small. A method that serves none of
/// the suite's filters fails, because nothing was checked.
pub fn check(method: &dyn Method, options: &[(&str, &str)]) -> Result<(), Failure> {
    let given = options.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    let mut suite = Suite {
        method,
        options: resolve_options(method, &given, &[])?,
        rng: Rng::with_seed(1),
        searches: 0,
    };
    let mut types = KeyType::all();
    types.retain(|key_type| suite.can_test(key_type));
    for key_type in types.iter().cycle().take(types.len().max(MIN_BUILDS)) {
        let in_context = |step: &str, failure: Failure| {
            let keys = key_type.batch(&[]);
            Failure(format!(
                "{} on {}, after a {step}: {failure}",
                method.name(),
                keys.column(0).data_type()
            ))
        };
        suite.check_build(key_type).map_err(|failure| in_context("build", failure))?;
        if method.can_merge() {
            suite.check_merge(key_type).map_err(|failure| in_context("merge", failure))?;
        }
    }
    ensure(suite.searches > 0, &format!("{} serves none of the suite's filters", method.name()))
}

struct Suite<'a> {
    method: &'a dyn Method,
    options: Options,
    rng: Rng,
    searches: usize,
}

impl<'a> Suite<'a> {
    /// Returns whether the method accepts the type and serves some filter on it. Accepting is not enough: an rtree
    /// accepts binary values, but only as geometries.
    fn can_test(&mut self, key_type: &KeyType) -> bool {
        let mut queries =
            (0..10 * FILTERS).filter_map(|_| key_type.random_query(&[], 0, &mut self.rng));
        self.method.accepts(key_type.batch(&[]).schema_ref().field(0))
            && queries.any(|(_, query, _)| self.method.serves(&query))
    }

    fn check_build(&mut self, key_type: &KeyType) -> Result<(), Failure> {
        let rows = if self.rng.u32(..8) == 0 { 1 } else { self.rng.usize(2..300) };
        let keys = key_type.random_keys(rows, &mut self.rng);
        let segments = self.build(key_type, &keys)?;
        self.check_segments(key_type, &keys, &segments)
    }

    /// Merges three builds whose rows interleave. About a quarter of the rows are dead.
    fn check_merge(&mut self, key_type: &KeyType) -> Result<(), Failure> {
        let keys = key_type.random_keys(self.rng.usize(3..200), &mut self.rng);
        let live: Vec<usize> =
            (0..keys.len()).filter(|row| *row == 0 || self.rng.u32(..4) > 0).collect();
        let mut sources = Vec::new();
        for first in 0..3 {
            let input: Vec<Key> = keys[first..].iter().step_by(3).cloned().collect();
            for segment in self.build(key_type, &input)? {
                let renumber = |(old, row): (u32, usize)| {
                    let new = live.binary_search(&(first + 3 * row)).ok()? as u32;
                    Some((old..old + 1, new..new + 1))
                };
                let (old, new): (Vec<_>, Vec<_>) =
                    (0..).zip(rows_of(&segment, input.len())).filter_map(renumber).unzip();
                sources.push((segment, Renumbering::new(old, new)));
            }
        }
        let inputs: Vec<MergeInput<'_>> = sources
            .iter()
            .map(|(segment, ordinals)| MergeInput {
                file: segment.open(),
                ordinals: ordinals.clone(),
            })
            .collect();
        let method = self.method;
        let merged = self.with_random_budget(|options, budget| {
            Segment::write(method, options, budget, |job| method.merge(&inputs, job))
        })?;
        let survivors: Vec<Key> = live.iter().map(|row| keys[*row].clone()).collect();
        self.check_segments(key_type, &survivors, &merged)
    }

    fn build(&mut self, key_type: &KeyType, keys: &[Key]) -> Result<Vec<Segment<'a>>, Error> {
        let batch = key_type.batch(keys);
        let part_rows = self.rng.usize(1..=keys.len());
        let method = self.method;
        self.with_random_budget(|options, budget| {
            Segment::build(method, &batch, part_rows, options, budget)
        })
    }

    /// The small budgets make a method spill after every part or two.
    fn with_random_budget<T>(
        &mut self,
        write: impl Fn(&Options, Budget) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let budget =
            [Budget::new(2 << 10), Budget::new(8 << 10), Budget::default()][self.rng.usize(..3)];
        match write(&self.options, budget) {
            Err(Error::MemoryLimit { .. }) => write(&self.options, Budget::default()),
            outcome => outcome,
        }
    }

    fn check_segments(
        &mut self,
        key_type: &KeyType,
        keys: &[Key],
        segments: &[Segment<'_>],
    ) -> Result<(), Failure> {
        let members: Vec<Vec<usize>> =
            segments.iter().map(|segment| rows_of(segment, keys.len())).collect();
        let mut all = members.concat();
        all.sort_unstable();
        ensure(
            all.into_iter().eq(0..keys.len()),
            "the segments do not hold each row exactly once",
        )?;
        for number in 0..FILTERS {
            let drawn = key_type.random_query(keys, number % 3, &mut self.rng);
            let Some((filter, query, passing)) =
                drawn.filter(|(_, query, _)| self.method.serves(query))
            else {
                continue;
            };
            self.searches += 1;
            for (segment, rows) in segments.iter().zip(&members) {
                let passing: Vec<bool> = rows.iter().map(|row| passing[*row]).collect();
                check_search(segment, &query, &passing)
                    .map_err(|failure| Failure(format!("{failure}, for the filter {filter}")))?;
            }
        }
        Ok(())
    }
}

/// Returns the input row of each of a segment's ordinals. The input had `total` rows.
fn rows_of(segment: &Segment<'_>, total: usize) -> Vec<usize> {
    match &segment.written.rows {
        Some(rows) => rows.iter().map(|row| row as usize).collect(),
        None => (0..total).collect(),
    }
}

/// `passing` says for each ordinal whether its key passes `query`.
fn check_search(segment: &Segment<'_>, query: &Query, passing: &[bool]) -> Result<(), Failure> {
    let found = segment.search(query)?;
    let mut is_found = vec![false; passing.len()];
    for row in found.sure.iter().chain(found.maybe.iter()).map(|row| row as usize) {
        ensure(row < passing.len(), "a search returned a row that the segment does not have")?;
        ensure(!is_found[row], "a search returned a row as both sure and maybe")?;
        is_found[row] = true;
    }
    ensure(
        passing.iter().zip(is_found).all(|(passes, is_found)| is_found || !passes),
        "a search missed a matching row",
    )?;
    ensure(
        found.sure.iter().all(|row| passing[row as usize]),
        "a search was sure of a row that does not match",
    )?;
    ensure(
        found.maybe.is_empty() || !segment.method.is_exact(),
        "an exact method was not sure of a row",
    )?;

    let matches = passing.iter().filter(|passes| **passes).count() as u64;
    ensure(
        segment.method.min_matches(&segment.open(), query)? <= matches,
        "min_matches exceeds the number of matching rows",
    )?;
    if let (Some(bounds), Query::Keys(keys)) = (&segment.written.bounds, query) {
        ensure(
            matches == 0 || may_match(bounds, keys),
            "the segment's bounds exclude a matching row",
        )?;
    }
    Ok(())
}
