//! The operations on a database, and what each does to a model of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use fragmenta::arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use fragmenta::arrow::datatypes::Int64Type;
use fragmenta::{
    CompactionOptions, Database, Result, TableName, VacuumOptions, Version, WriteOptions, col,
};
use fragmenta_format::{Definition, Object};

use crate::Random;

const NAMES: [&str; 3] = ["a", "b", "c"];

/// A table whose only purpose is to receive commits, which move the database's log past its checkpoints.
pub(super) const FILLER: &str = "filler";

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct TableModel {
    /// The values of the column `n`, in order.
    rows: Vec<i64>,
    /// Whether it has the column `extra`.
    has_extra: bool,
    /// Whether a view reads that column.
    has_view: bool,
    /// The rows of the version with the tag `kept`.
    tagged: Option<Vec<i64>>,
}

pub(super) type Tables = BTreeMap<String, TableModel>;

#[derive(Clone, Debug, Default)]
pub(super) struct DatabaseModel {
    pub(super) tables: Tables,
    /// The dropped tables of each name, the latest last.
    dropped: BTreeMap<String, Vec<TableModel>>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Kind {
    Create,
    Replace,
    ReplaceByOwnRows,
    OverwriteByOwnRows,
    Append,
    DeleteBelow,
    Compact,
    Tag,
    DropExtra,
    DefineView,
    DropView,
    Drop,
    Undrop,
    Vacuum,
    Fill,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Operation {
    pub(super) kind: Kind,
    table: &'static str,
    /// A number that no other operation has.
    number: i64,
}

fn row(number: i64) -> RecordBatch {
    let values: ArrayRef = Arc::new(Int64Array::from(vec![number]));
    RecordBatch::try_from_iter_with_nullable([("n", values.clone(), true), ("extra", values, true)])
        .expect("the columns are equally long")
}

fn view_of(table: &str) -> Object {
    Object::View(TableName::from(format!("over_{table}").as_str()))
}

impl Operation {
    /// Returns a random operation that `model` is likely to allow. If it will race with a `concurrent` operation, it
    /// often targets the same table.
    pub(super) fn any(
        random: &mut Random,
        model: &DatabaseModel,
        number: i64,
        concurrent: Option<Self>,
    ) -> Self {
        use Kind::*;
        let table = concurrent
            .filter(|_| !random.one_in(3))
            .map_or_else(|| random.pick(&NAMES), |concurrent| concurrent.table);
        let kind = match model.tables.contains_key(table) {
            false => random.pick(&[Create, Create, Replace, Undrop, Undrop, Append]),
            true => random.pick(&[
                Append,
                Append,
                Append,
                Append,
                Replace,
                ReplaceByOwnRows,
                ReplaceByOwnRows,
                OverwriteByOwnRows,
                DeleteBelow,
                Compact,
                Tag,
                DropExtra,
                DefineView,
                DropView,
                Drop,
                Vacuum,
                Fill,
                Fill,
            ]),
        };
        Self { kind, table, number }
    }

    /// Returns an operation that makes enough commits for the log to be trimmed past the position of a stalled writer.
    pub(super) fn long_fill() -> Self {
        Self { kind: Kind::Fill, table: FILLER, number: -1 }
    }

    pub(super) fn run(self, database: &Database) -> Result<()> {
        let name = self.table;
        let table = || database.table(self.table);
        let options = WriteOptions::new();
        match self.kind {
            Kind::Create => database.create_table(name, row(self.number)).map(drop),
            Kind::Replace => database.replace_table(name, row(self.number), &options).map(drop),
            Kind::ReplaceByOwnRows => {
                database.replace_table(name, table()?.scan()?.batches()?, &options).map(drop)
            }
            Kind::OverwriteByOwnRows => {
                table()?.overwrite(table()?.scan()?.batches()?, &options).map(drop)
            }
            Kind::Append => table()?.append(row(self.number).project(&[0])?).map(drop),
            Kind::DeleteBelow => table()?.delete(col("n").lt(self.number - 12)).map(drop),
            Kind::Compact => table()?.compact(&CompactionOptions::default()).map(drop),
            Kind::Tag => table()?.create_tag("kept", table()?.snapshot()?.version()).map(drop),
            Kind::DropExtra => table()?.drop_columns(&["extra"]).map(drop),
            Kind::DefineView => {
                let source = database.snapshot(name)?;
                let mut view = Definition::new(view_of(name));
                source.scan().select(["extra"]).schema()?;
                view.dependencies.push(source.as_dependency(|column| column == "extra"));
                database.define(view, false)
            }
            Kind::DropView => database.drop_object(&view_of(name), false),
            Kind::Drop => database.drop_table(name),
            Kind::Undrop => database.undrop_table(name, None).map(drop),
            Kind::Vacuum => {
                let mut options = VacuumOptions::default();
                (options.before_version, options.delete_unverified) =
                    (Some(Version::new(u64::MAX)), self.number % 2 == 0);
                options.log_entries = [1, 3, 1000][self.number as usize % 3];
                table()?.vacuum(&options).map(drop)
            }
            Kind::Fill => {
                let filler = database.table(FILLER)?;
                let commits = if self.number < 0 { 130 } else { 30 };
                (0..commits).try_for_each(|commit| {
                    filler.set_properties(&[("at", Some(commit.to_string().as_str()))]).map(drop)
                })
            }
        }
    }

    /// Returns the model after this operation, or `None` if the operation must fail. `read` is the model as it was when
    /// the operation began.
    pub(super) fn applied(
        self,
        model: &DatabaseModel,
        read: &DatabaseModel,
    ) -> Option<DatabaseModel> {
        let mut model = model.clone();
        let name = self.table.to_owned();
        let new = TableModel { rows: vec![self.number], has_extra: true, ..TableModel::default() };
        match (self.kind, model.tables.get_mut(&name)) {
            (Kind::Fill, _) => {}
            (Kind::Create | Kind::Replace, None) => drop(model.tables.insert(name, new)),
            (Kind::Undrop, None) => {
                let table = model.dropped.get_mut(&name)?.pop()?;
                model.tables.insert(name, table);
            }
            (Kind::Create | Kind::Undrop, Some(_)) | (_, None) => return None,
            (
                Kind::Replace
                | Kind::ReplaceByOwnRows
                | Kind::DropExtra
                | Kind::DefineView
                | Kind::Drop,
                Some(table),
            ) if table.has_view => {
                return None;
            }
            // A table that another writer has just created is dropped in favour of the new one.
            (Kind::Replace, Some(table)) if !read.tables.contains_key(&name) => {
                let old = std::mem::replace(table, new);
                model.dropped.entry(name).or_default().push(old);
            }
            (Kind::Replace, Some(table)) => {
                *table = TableModel { tagged: table.tagged.take(), ..new }
            }
            (Kind::ReplaceByOwnRows, Some(table)) => {
                table.has_extra = read.tables.get(&name)?.has_extra
            }
            (Kind::OverwriteByOwnRows | Kind::Compact | Kind::Vacuum, Some(_)) => {}
            (Kind::Append, Some(table)) => {
                table.rows.push(self.number);
                table.rows.sort_unstable();
            }
            (Kind::DeleteBelow, Some(table)) => table.rows.retain(|row| *row >= self.number - 12),
            (Kind::Tag, Some(table)) if table.tagged.is_none() => {
                table.tagged = Some(read.tables.get(&name)?.rows.clone())
            }
            (Kind::DropExtra, Some(table)) if table.has_extra => table.has_extra = false,
            (Kind::DefineView, Some(table)) if table.has_extra => table.has_view = true,
            (Kind::DropView, Some(table)) if table.has_view => table.has_view = false,
            (Kind::Tag | Kind::DropExtra | Kind::DefineView | Kind::DropView, Some(_)) => {
                return None;
            }
            (Kind::Drop, Some(_)) => {
                let table = model.tables.remove(&name)?;
                model.dropped.entry(name).or_default().push(table);
            }
        }
        Some(model)
    }
}

/// Reads every table of a database into the model's form.
pub(super) fn observe(database: &Database) -> Result<Tables> {
    let all = database.snapshot_all()?;
    let mut tables = Tables::new();
    let rows_of = |snapshot: &fragmenta::Snapshot| -> Result<Vec<i64>> {
        let batch = snapshot.scan().select(["n"]).collect()?;
        let mut rows = batch.column(0).as_primitive::<Int64Type>().values().to_vec();
        rows.sort_unstable();
        Ok(rows)
    };
    for name in database.table_names()?.iter().filter(|name| name.table() != FILLER) {
        let head = all.table(name)?;
        let tagged = head
            .tags()
            .contains_key("kept")
            .then(|| rows_of(&head.table().snapshot_at_tag("kept")?));
        let table = TableModel {
            rows: rows_of(&head)?,
            has_extra: head.schema().field_with_name("extra").is_ok(),
            has_view: all.definitions().iter().any(|view| view.object == view_of(name.table())),
            tagged: tagged.transpose()?,
        };
        tables.insert(name.to_string(), table);
    }
    Ok(tables)
}
