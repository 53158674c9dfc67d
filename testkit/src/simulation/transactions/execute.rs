//! Runs statements on the engine, and turns its answers into plain data.

use std::sync::Arc;

use fragmenta::arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use fragmenta::arrow::datatypes::{DataType, Field, Int64Type};
use fragmenta::{
    CompactionOptions, Constraint, Database, Error, IndexSpec, Predicate, Result, Snapshot, Table,
    VacuumOptions, Version, WriteOptions, col,
};

use super::generate::FIRST_ROWS;
use super::record::{
    Action, COLUMNS, Contents, Filter, K, Maintenance, Name, Outcome, P, PARTITIONED, PLAIN, Row,
    Statement, TRANSIENT, U, Visible, VisibleTables, X, Y,
};

const UNIQUE: &str = "unique_u";
const INDEX: &str = "by_x";

/// A table whose only purpose is to receive commits.
const FILLER: &str = "filler";

fn batch(rows: &[Row]) -> Result<RecordBatch> {
    let column =
        |at: usize| Arc::new(Int64Array::from_iter(rows.iter().map(|row| row[at]))) as ArrayRef;
    let columns = COLUMNS.iter().enumerate().map(|(at, name)| (*name, column(at), true));
    Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
}

fn sorted_cells(batch: &RecordBatch) -> Vec<Vec<Option<i64>>> {
    let mut rows = vec![Vec::new(); batch.num_rows()];
    for column in batch.columns() {
        rows.iter_mut()
            .zip(column.as_primitive::<Int64Type>())
            .for_each(|(row, cell)| row.push(cell));
    }
    rows.sort_unstable();
    rows
}

fn predicate(filter: &Filter) -> Predicate {
    Predicate::all(filter.iter().map(|(column, range)| match (*range.start(), *range.end()) {
        (low, high) if low == high => col(COLUMNS[*column]).eq(low),
        (low, high) => col(COLUMNS[*column]).between(low, high),
    }))
}

fn unique_key() -> Constraint {
    Constraint::unique([COLUMNS[U]]).named(UNIQUE)
}

fn update(
    table: &Table,
    filter: &Filter,
    column: usize,
    input: Option<usize>,
    number: Option<i64>,
) -> Result<u64> {
    let inputs = Vec::from_iter(input.map(|input| COLUMNS[input]));
    let updated = table.update(predicate(filter), &inputs, |old| {
        let values: Int64Array = match old.columns().first() {
            Some(input) => {
                input.as_primitive::<Int64Type>().iter().map(|cell| Some(cell? + number?)).collect()
            }
            None => std::iter::repeat_n(number, old.num_rows()).collect(),
        };
        Ok(RecordBatch::try_from_iter([(COLUMNS[column], Arc::new(values) as ArrayRef)])?)
    });
    Ok(updated?.rows_updated)
}

/// Creates the first tables. With `has_layers`, [`PLAIN`] has almost enough layers for a write to fold them.
pub(super) fn create_tables(database: &Database, has_layers: bool) -> Result<()> {
    let row = |key: i64| [key, key, key % 3, key / 2, 0].map(Some);
    let rows = batch(&Vec::from_iter((0..FIRST_ROWS as i64).map(row)))?;
    for (name, partition, index) in [
        (PLAIN, None, IndexSpec::btree(COLUMNS[X])),
        (PARTITIONED, Some(COLUMNS[P]), IndexSpec::bitmap(COLUMNS[X])),
    ] {
        let table = database.create_table_with(
            name,
            &rows,
            &WriteOptions::new().partition_by(partition),
        )?;
        table.add_constraint(&Constraint::primary_key([COLUMNS[K]]))?;
        table.add_constraint(&unique_key())?;
        table.create_index(INDEX, index)?;
    }
    for key in (0..FIRST_ROWS as i64).filter(|_| has_layers) {
        let column = [P, Y][key as usize % 2];
        update(&database.table(PLAIN)?, &vec![(K, key..=key)], column, None, Some(1))?;
    }
    database.create_table(FILLER, rows.schema()).map(drop)
}

pub(super) fn execute(database: &Database, statement: &Statement) -> Result<Outcome> {
    let table = || database.table(statement.table);
    let overwrite = |rows: &[Row], is_dynamic| {
        table()?.overwrite(batch(rows)?, &WriteOptions::new().dynamic_overwrite(is_dynamic))
    };
    match &statement.action {
        Action::Select(filter, columns) => {
            let scan = table()?.scan()?.filter(predicate(filter));
            let found = scan.select(columns.iter().map(|column| COLUMNS[*column])).collect()?;
            return Ok(Outcome::Rows(sorted_cells(&found)));
        }
        Action::Count(filter) if filter.is_empty() => {
            return Ok(Outcome::Count(table()?.snapshot()?.row_count()));
        }
        Action::Count(filter) => {
            return table()?.scan()?.filter(predicate(filter)).count().map(Outcome::Count);
        }
        Action::Update { filter, column, input, number } => {
            return update(&table()?, filter, *column, *input, *number).map(Outcome::Count);
        }
        Action::Delete(filter) => {
            return Ok(Outcome::Count(table()?.delete(predicate(filter))?.rows_deleted));
        }
        Action::Upsert(row) => {
            let upserted = table()?.upsert(batch(&[*row])?, &[COLUMNS[K]], &WriteOptions::new())?;
            return Ok(Outcome::Count(upserted.rows_inserted));
        }
        Action::Insert(rows) => table()?.append(batch(rows)?).map(drop),
        Action::Overwrite(rows) => overwrite(rows, false).map(drop),
        Action::OverwritePartitions(rows) => overwrite(rows, true).map(drop),
        Action::Create(rows) => database.create_table(statement.table, batch(rows)?).map(drop),
        Action::Drop => database.drop_table(statement.table),
        Action::AddUnique => table()?.add_constraint(&unique_key()).map(drop),
        Action::DropUnique => table()?.drop_constraint(UNIQUE).map(drop),
        Action::AddColumn(name) => {
            table()?.add_columns(&[Field::new(name, DataType::Int64, true)]).map(drop)
        }
        Action::CreateIndex(name) => {
            table()?.create_index(name, IndexSpec::btree(COLUMNS[P])).map(drop)
        }
        // The indexes are refreshed one by one, and a fault must not leave only some of that.
        Action::RefreshIndexes => table()?.atomically("refresh", Table::refresh).map(drop),
    }
    .map(|()| Outcome::Done)
}

pub(super) fn maintain(database: &Database, name: Name, maintenance: Maintenance) -> Result<()> {
    let table = database.table(name)?;
    match maintenance {
        Maintenance::Compact => table.compact(&CompactionOptions::default()).map(drop),
        Maintenance::RefreshIndexes => table.refresh().map(drop),
        Maintenance::MergeSegments => table.optimize_index(INDEX, None).map(drop),
        Maintenance::Vacuum { log_entries, deletes_unverified } => {
            let mut options = VacuumOptions::default();
            options.before_version = Some(Version::new(u64::MAX));
            (options.log_entries, options.delete_unverified) = (log_entries, deletes_unverified);
            table.vacuum(&options).map(drop)
        }
        Maintenance::FillLog => {
            let filler = database.table(FILLER)?;
            (0..130).try_for_each(|_| filler.set_properties(&[("note", Some(""))]).map(drop))
        }
    }
}

/// Returns the outcome that stands for `error`, given what was done to the client.
pub(super) fn outcome_of(error: Error, has_faults: bool, was_stalled: bool) -> Outcome {
    match error {
        Error::Constraint { .. } => Outcome::DuplicateKey,
        Error::NotFound { .. } => Outcome::NotFound,
        Error::AlreadyExists { .. } => Outcome::AlreadyExists,
        Error::Conflict { reason } => Outcome::Conflict(reason),
        Error::Io(_) if has_faults => Outcome::Fault,
        Error::UnknownOutcome { .. } if has_faults || was_stalled => Outcome::Unknown,
        other => Outcome::Unexpected(format!("{other:?}")),
    }
}

pub(super) fn contents(table: &Snapshot) -> Result<Contents> {
    let cells = sorted_cells(&table.scan().select(COLUMNS).collect()?);
    Ok(Contents {
        rows: cells.iter().map(|cells| std::array::from_fn(|at| cells[at])).collect(),
        has_unique: table.constraints()?.iter().any(|constraint| constraint.name == UNIQUE),
        added_columns: table.schema().fields().len() - COLUMNS.len(),
    })
}

/// Reads the tables, or returns `None` if each still has the version that it has in `known`.
pub(super) fn observe(database: &Database, known: &VisibleTables) -> Result<Option<VisibleTables>> {
    let all = database.snapshot_all()?;
    let mut tables = VisibleTables::new();
    let mut has_changed = false;
    for name in [PLAIN, PARTITIONED, TRANSIENT] {
        let head = match all.table(name) {
            Err(Error::NotFound { .. }) => continue,
            head => head?,
        };
        let (id, version) = (head.table().object_id().get(), head.version().get());
        let same = known.get(name).filter(|old| (old.id, old.version) == (id, version));
        has_changed |= same.is_none();
        let contents = same.map_or_else(|| contents(&head), |old| Ok(old.contents.clone()))?;
        tables.insert(name, Visible { id, version, contents });
    }
    Ok((has_changed || tables.len() != known.len()).then_some(tables))
}
