//! Finds the stale rows of computed columns, and plans the tasks that compute them.

mod computation;
mod wire;

use std::sync::Arc;

use fragmenta_coverage::{RowId, RowSet};
use fragmenta_format::{
    ComputedColumn, Error, FieldId, Generator, Layer, Manifest, Result, TableId,
};

pub use self::computation::Computation;
use crate::index::by_rows;
use crate::{Derived, Freshness, Origin};

/// The default number of rows in a task that evaluates an expression.
const EXPRESSION_ROWS: u32 = 1 << 20;
/// The default number of rows in a task that calls a function. Functions may be slow, so a failed
/// task should lose less work.
const FUNCTION_ROWS: u32 = 1 << 14;

/// The maximum number of fragments that one task reads.
const TASK_FRAGMENTS: usize = 64;

/// A computed column, and the live rows that a refresh would compute.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Staleness {
    /// The column.
    pub column: Arc<ComputedColumn>,
    /// The column's name.
    pub name: String,
    /// The rows that the column does not cover, plus the `waiting` rows.
    pub stale: RowSet,
    /// The rows in which a computed input is stale.
    pub waiting: RowSet,
    /// The stale rows that a read computes on the fly. This is empty for a function's column.
    pub computed_on_read: RowSet,
    /// The rows that a read returns stale: those where the column, or a column that it is computed
    /// from, is a function's and is stale.
    pub stale_on_read: RowSet,
}

impl Staleness {
    /// Returns the staleness of every computed column, with inputs before the columns that read
    /// them.
    pub fn of_all(manifest: &Manifest) -> Vec<Self> {
        Self::of_chain(manifest, manifest.computed().iter().map(|column| column.field))
    }

    /// Returns the staleness of the column `field`, or `None` if it is not computed.
    pub fn of(manifest: &Manifest, field: FieldId) -> Option<Self> {
        Self::of_chain(manifest, [field]).pop()
    }

    /// Returns the staleness of the column `name`. It fails if the column is not computed.
    pub fn named(manifest: &Manifest, name: &str) -> Result<Self> {
        Self::of(manifest, manifest.schema().field(name)?.0)
            .ok_or_else(|| Error::invalid(format!("column '{name}' is not a computed column")))
    }

    /// Like [`of_all`](Self::of_all), but keeps only the stale rows that the caller can refresh.
    /// `knows` tells which generators the caller can run. Rows that wait for any other generator
    /// are left out.
    pub fn refreshable(manifest: &Manifest, knows: &dyn Fn(&Generator) -> bool) -> Vec<Self> {
        let mut all = Self::of_all(manifest);
        let mut blocked = Vec::new();
        for staleness in &mut all {
            let inputs = staleness.column.generator.inputs();
            let rows: RowSet = match knows(&staleness.column.generator) {
                true => blocked
                    .iter()
                    .filter(|(id, _)| inputs.contains(id))
                    .map(|(_, rows)| rows)
                    .collect(),
                false => staleness.stale.clone(),
            };
            staleness.stale -= &rows;
            blocked.push((staleness.column.field, rows));
        }
        all.retain(|staleness| !staleness.stale.is_empty());
        all
    }

    fn of_chain(manifest: &Manifest, fields: impl IntoIterator<Item = FieldId>) -> Vec<Self> {
        let mut all: Vec<Self> = Vec::new();
        for column in manifest.chain(fields) {
            let Some(field) = manifest.schema().by_id(column.field) else { continue };
            let of_inputs = |rows: fn(&Self) -> &RowSet| -> RowSet {
                let inputs = column.generator.inputs();
                all.iter().filter(|input| inputs.contains(&input.column.field)).map(rows).collect()
            };
            let uncovered = column.uncovered(manifest.fragments().live());
            let waiting = of_inputs(|input| &input.stale);
            let stale = &uncovered | &waiting;
            let (computed_on_read, stale_on_read) = match column.generator.is_expression() {
                true => (
                    &uncovered | &of_inputs(|input| &input.computed_on_read),
                    of_inputs(|input| &input.stale_on_read),
                ),
                false => (RowSet::new(), stale.clone()),
            };
            let column = column.clone();
            let name = field.name().clone();
            all.push(Self { column, name, stale, waiting, computed_on_read, stale_on_read });
        }
        all
    }

    /// Counts the column's current and stale rows in each fragment.
    pub fn freshness(&self, manifest: &Manifest) -> Freshness {
        let computation = Computation::of(&self.column.generator, manifest.schema());
        Freshness {
            kind: Derived::Column,
            name: self.name.clone(),
            definition: computation
                .map_or_else(|error| error.to_string(), |known| known.to_string()),
            fragments: Freshness::shares(manifest, &self.stale, &self.stale),
        }
    }

    /// Returns the tasks that compute this column's stale rows. Its inputs are not included.
    pub fn tasks(
        &self,
        table: TableId,
        manifest: &Manifest,
        rows_per_task: Option<u32>,
    ) -> Vec<ColumnTask> {
        let generator = Arc::new(self.column.generator.upgraded());
        let default = if generator.is_expression() { EXPRESSION_ROWS } else { FUNCTION_ROWS };
        let located = manifest.fragments().locate(&self.stale).into_iter();
        let sources = located.map(|(fragment, rows)| (fragment.clone(), rows)).collect();
        let parts = by_rows(sources, rows_per_task.unwrap_or(default).into());
        let tasks =
            parts.iter().flat_map(|part| part.chunks(TASK_FRAGMENTS)).map(|sources| ColumnTask {
                table,
                field: self.column.field,
                generator: generator.clone(),
                rows: sources.iter().map(|(_, rows)| rows).collect(),
                recomputes: false,
            });
        tasks.collect()
    }
}

/// A plan to refresh a computed column and its stale inputs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ColumnPlan {
    /// One stage for each computed input, and a last stage for the column itself. A stage's tasks
    /// can run in any order and in any process, once the previous stage is committed.
    pub stages: Vec<Vec<ColumnTask>>,
}

impl ColumnPlan {
    /// Plans to compute the column's stale rows. With `chosen`, it plans exactly those rows, stale
    /// or not.
    pub fn new(
        table: TableId,
        manifest: &Manifest,
        name: &str,
        chosen: Option<&RowSet>,
        rows_per_task: Option<u32>,
    ) -> Result<Self> {
        if rows_per_task == Some(0) {
            return Err(Error::invalid("rows_per_task must be at least 1"));
        }
        let field = Staleness::named(manifest, name)?.column.field;
        let stage = |mut staleness: Staleness| {
            let recomputes = chosen.is_some() && staleness.column.field == field;
            if let Some(chosen) = chosen {
                staleness.stale = chosen
                    & if recomputes { manifest.fragments().live() } else { &staleness.stale };
            }
            staleness
                .tasks(table, manifest, rows_per_task)
                .into_iter()
                .map(|task| ColumnTask { recomputes, ..task })
                .collect()
        };
        Ok(Self { stages: Staleness::of_chain(manifest, [field]).into_iter().map(stage).collect() })
    }
}

/// A task that computes one column in some rows. It pins no version, and reads the latest one when
/// it runs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ColumnTask {
    /// The table.
    pub table: TableId,
    /// The column.
    pub field: FieldId,
    /// The column's generator.
    pub generator: Arc<Generator>,
    /// The rows.
    pub rows: RowSet,
    /// Whether the task also computes rows that are not stale.
    pub recomputes: bool,
}

impl ColumnTask {
    /// Returns the maximum number of rows that the task computes.
    pub fn row_count(&self) -> u64 {
        self.rows.len()
    }

    /// Returns the task's result, given the version that it read and the layers that it wrote.
    pub fn result(&self, origin: Origin, layers: Vec<Layer>, unchanged: RowSet) -> ColumnResult {
        ColumnResult {
            origin,
            field: self.field,
            generator: self.generator.clone(),
            layers,
            unchanged,
            skipped: Vec::new(),
            failure: None,
        }
    }
}

/// The values that a task has written. No reader sees them until they are committed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ColumnResult {
    /// The version that the values were computed from.
    pub origin: Origin,
    /// The column.
    pub field: FieldId,
    /// The generator that computed the values.
    pub generator: Arc<Generator>,
    /// The values.
    pub layers: Vec<Layer>,
    /// The rows whose new value equals the old one. Columns computed from those cells stay current.
    pub unchanged: RowSet,
    /// The rows that the function failed on and skipped, each with its error.
    pub skipped: Vec<(RowId, String)>,
    /// The function's error, if it stopped the task after these values.
    pub failure: Option<String>,
}
