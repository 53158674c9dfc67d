//! Computed columns: what is stale, and the tasks that compute it.

mod computation;
mod wire;

use std::sync::Arc;

use fragmenta_coverage::RowSet;
use fragmenta_format::{
    ComputedColumn, Error, FieldId, Generator, Layer, Manifest, Result, TableId,
};

pub use self::computation::Computation;
use crate::index::by_rows;
use crate::{Derived, Freshness, Origin};

/// Unless told otherwise, a task has so many rows. A function is taken to be slow, so less is put at stake.
const EXPRESSION_ROWS: u32 = 1 << 20;
const FUNCTION_ROWS: u32 = 1 << 14;

/// A task reaches into at most so many fragments.
const TASK_FRAGMENTS: usize = 64;

/// A computed column, and the live rows that a refresh would compute.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Staleness {
    /// The column.
    pub column: Arc<ComputedColumn>,
    /// Its name.
    pub name: String,
    /// The rows that it does not cover, and those that are `waiting`.
    pub stale: RowSet,
    /// The rows in which a computed input is stale.
    pub waiting: RowSet,
    /// The stale rows that a read computes. A function's column has none.
    pub computed_on_read: RowSet,
    /// The rows that are stale even so: a function's stale rows, and those of the expressions that read it.
    pub stale_on_read: RowSet,
}

impl Staleness {
    /// That of every computed column, each after those that it reads.
    pub fn of_all(manifest: &Manifest) -> Vec<Self> {
        Self::of_chain(manifest, manifest.computed().iter().map(|column| column.field))
    }

    /// That of one column, if it is computed.
    pub fn of(manifest: &Manifest, field: FieldId) -> Option<Self> {
        Self::of_chain(manifest, [field]).pop()
    }

    /// That of the column with this name, which must be computed.
    pub fn named(manifest: &Manifest, name: &str) -> Result<Self> {
        Self::of(manifest, manifest.schema().field(name)?.0)
            .ok_or_else(|| Error::invalid(format!("column '{name}' is not a computed column")))
    }

    /// [`of_all`](Self::of_all), with only the stale rows that someone can refresh who `knows` some generators.
    pub fn refreshable(manifest: &Manifest, knows: &dyn Fn(&Generator) -> bool) -> Vec<Self> {
        let (mut all, mut stuck) = (Self::of_all(manifest), Vec::new());
        for own in &mut all {
            let inputs = own.column.generator.inputs();
            let rows: RowSet = match knows(&own.column.generator) {
                true => stuck
                    .iter()
                    .filter(|(id, _)| inputs.contains(id))
                    .map(|(_, rows)| rows)
                    .collect(),
                false => own.stale.clone(),
            };
            own.stale -= &rows;
            stuck.push((own.column.field, rows));
        }
        all.retain(|own| !own.stale.is_empty());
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
            let (uncovered, waiting) =
                (column.uncovered(manifest.fragments().live()), of_inputs(|input| &input.stale));
            let stale = &uncovered | &waiting;
            let (computed_on_read, stale_on_read) = match column.generator.is_expression() {
                true => (
                    &uncovered | &of_inputs(|input| &input.computed_on_read),
                    of_inputs(|input| &input.stale_on_read),
                ),
                false => (RowSet::new(), stale.clone()),
            };
            let (column, name) = (column.clone(), field.name().clone());
            all.push(Self { column, name, stale, waiting, computed_on_read, stale_on_read });
        }
        all
    }

    /// The same, fragment by fragment.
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

    /// The tasks that compute its stale rows, and no other column's.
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

/// The work of refreshing a computed column.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ColumnPlan {
    /// The tasks of each stale input, and last those of the column. A stage's can run in any order and any
    /// process, once the stage before is committed.
    pub stages: Vec<Vec<ColumnTask>>,
}

impl ColumnPlan {
    /// Plans the column's stale rows or, if some are `chosen`, those, be they stale or not.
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
        let stage = |mut own: Staleness| {
            let recomputes = chosen.is_some() && own.column.field == field;
            if let Some(chosen) = chosen {
                own.stale =
                    chosen & if recomputes { manifest.fragments().live() } else { &own.stale };
            }
            own.tasks(table, manifest, rows_per_task)
                .into_iter()
                .map(|task| ColumnTask { recomputes, ..task })
                .collect()
        };
        Ok(Self { stages: Staleness::of_chain(manifest, [field]).into_iter().map(stage).collect() })
    }
}

/// The work of computing one column in some rows. It pins no version: it reads the latest when it runs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ColumnTask {
    /// The table.
    pub table: TableId,
    /// The column.
    pub field: FieldId,
    /// How that is computed.
    pub generator: Arc<Generator>,
    /// The rows.
    pub rows: RowSet,
    /// Whether it computes its rows even if they are not stale.
    pub recomputes: bool,
}

impl ColumnTask {
    /// The most rows that it computes.
    pub fn row_count(&self) -> u64 {
        self.rows.len()
    }

    /// What running it on the version in `origin` gave.
    pub fn result(&self, origin: Origin, layers: Vec<Layer>, unchanged: RowSet) -> ColumnResult {
        ColumnResult {
            origin,
            field: self.field,
            generator: self.generator.clone(),
            layers,
            unchanged,
        }
    }
}

/// The values that a task has written. No reader sees them until they are committed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ColumnResult {
    /// The version that they were computed from.
    pub origin: Origin,
    /// The column.
    pub field: FieldId,
    /// How that is computed.
    pub generator: Arc<Generator>,
    /// The values.
    pub layers: Vec<Layer>,
    /// Rows that get the value which they had, so that the columns computed from this one stay current there.
    pub unchanged: RowSet,
}
