//! The simulated operations. Each has steps that run on the engine, and an effect that its commit has on the model.

use std::rc::Rc;
use std::sync::Arc;

use fragmenta::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use fragmenta::arrow::compute::kernels::numeric::add;
use fragmenta::arrow::datatypes::{DataType, Field, i256};
use fragmenta::{
    CompactionOptions, IndexOptions, IndexPlan, Pending, Result, RowId, Snapshot, Table,
    VacuumOptions, Version, WriteOptions,
};

use super::table::{filter, index, rows};
use super::{Expected, World, computed, scope};
use crate::{Cell, Filter, Model, Random};

pub(super) const INDEXES: [&str; 2] = ["i", "j"];
pub(super) const VACUUM: &str = "vacuum";

/// The number of leading columns that always exist. Later columns are added, renamed and dropped at random.
const PERMANENT_COLUMNS: usize = 6;

/// The version that adds the last permanent column. No earlier version is restored.
const FIRST_RESTORABLE_VERSION: usize = 3;

pub(super) type Run = Box<dyn FnOnce(&Table) -> Result<Next>>;

/// The change that a commit makes to the expected state. It is also given the expected state of each earlier version.
pub(super) type Effect = Rc<dyn Fn(&mut Expected, &[Expected])>;

pub(super) enum Next {
    /// The job has another step.
    Then(Run),
    /// The job is finished. Holds the version that the engine acknowledged, if it returned one.
    Done(Option<Version>),
}

impl Next {
    pub(super) fn describe(&self) -> String {
        match self {
            Self::Then(_) => "goes on".to_owned(),
            Self::Done(version) => format!("done at {version:?}"),
        }
    }
}

pub(super) struct Job {
    /// The job's name. It ends in `?` if the engine may refuse the job, for example because its index was dropped.
    pub(super) name: &'static str,
    /// The head when the job started.
    pub(super) read: Version,
    /// The number of crashes and vacuums before the job started.
    pub(super) file_losses: usize,
    pub(super) effect: Effect,
    pub(super) run: Run,
}

pub(super) fn then(run: impl FnOnce(&Table) -> Result<Next> + 'static) -> Result<Next> {
    Ok(Next::Then(Box::new(run)))
}

pub(super) fn done(version: Version) -> Next {
    Next::Done(Some(version))
}

/// Returns a job that prepares its changes in one step, and commits them in the next.
fn staged(prepare: impl FnOnce(Snapshot) -> Result<Vec<Pending>> + 'static) -> Run {
    Box::new(|table| {
        let changes = prepare(table.snapshot()?)?;
        then(|table| Ok(done(table.commit("change", changes)?.version)))
    })
}

pub(super) fn at_once(run: impl FnOnce(&Table) -> Result<Version> + 'static) -> Run {
    Box::new(|table| run(table).map(done))
}

pub(super) fn build(plan: IndexPlan) -> Result<Next> {
    then(move |table| {
        let results =
            plan.tasks.iter().map(|task| table.run_index_task(task)).collect::<Result<Vec<_>>>()?;
        then(move |table| Ok(done(table.commit_index(&plan, results)?.version)))
    })
}

fn on_rows(change: impl Fn(&mut Model) + 'static) -> Effect {
    Rc::new(move |expected, _| change(&mut expected.model))
}

/// Returns an effect that changes the rows which pass `filter` now. It asserts that they still pass at the commit.
fn on_matching(
    model: &Model,
    filter: &Filter,
    change: impl Fn(&mut Model, &[RowId]) + 'static,
) -> Effect {
    let rows = model.matching(filter);
    let filter = filter.clone();
    on_rows(move |model| {
        assert!(
            rows.iter().all(|row| model.matching(&filter).contains(row)),
            "a row was changed that no longer passes {filter}"
        );
        change(model, &rows);
    })
}

pub(super) fn any(world: &mut World) -> Job {
    let read = world.head();
    let file_losses = world.file_losses;
    let (name, effect, run) = match (world.random.below(15), &world.partitioned) {
        (0..5, _) => {
            let filter = filter(&mut world.random);
            let (name, effect, run) =
                change_rows(&mut world.random, &world.expected.model, &filter);
            let (name, effect) = match name {
                "delete" | "increment" | "set" => {
                    computed::unless_stale(&world.expected, &filter, (name, effect))
                }
                _ => (name, effect),
            };
            (name, effect, run)
        }
        (5..7, Some((column, spec))) => scope::job(&mut world.random, column, spec.clone()),
        (5..10, _) => maintain(&mut world.random),
        (10..13, _) => computed::job(&mut world.random, &world.expected),
        _ => alter(&mut world.random, &world.expected, read),
    };
    Job { name, read, file_losses, effect, run }
}

fn change_rows(random: &mut Random, model: &Model, filter: &Filter) -> (&'static str, Effect, Run) {
    let batch = rows(random, 3);
    let options = WriteOptions::new().rows_per_fragment(2);
    let predicate = filter.to_predicate();
    let given = batch.clone();
    let plus_one = |old: &RecordBatch| {
        Ok(RecordBatch::try_from_iter([("a", add(old.column(0), &Int64Array::new_scalar(1))?)])?)
    };
    match random.below(16) {
        0..3 => (
            "append",
            on_rows(move |model| model.append(&given)),
            staged(move |head| Ok(vec![head.prepare_append(batch, &options)?])),
        ),
        3..5 => (
            "delete",
            on_matching(model, filter, Model::delete),
            staged(move |head| Ok(vec![head.prepare_delete_where(&predicate)?])),
        ),
        5..9 => {
            let next = |old: &Cell| {
                if let Cell::Integer(old) = old {
                    Cell::Integer(*old + i256::ONE)
                } else {
                    Cell::Null
                }
            };
            let effect =
                on_matching(model, filter, move |model, rows| model.update(rows, "a", next));
            (
                "increment",
                effect,
                staged(move |head| {
                    Ok(vec![head.prepare_update_where(&predicate, &["a"], plus_one)?])
                }),
            )
        }
        9..11 => {
            let letter = random.pick(&["xenon", "yak", "zebra"]);
            let column =
                model.columns()[PERMANENT_COLUMNS..].last().map_or("b", String::as_str).to_owned();
            let name = column.clone();
            let is_permanent = column == "b";
            let effect = on_matching(model, filter, move |model, rows| {
                model.update(rows, &column, |_| Cell::Bytes(letter.into()))
            });
            let set = move |old: &RecordBatch| {
                Ok(RecordBatch::try_from_iter([(
                    &name,
                    Arc::new(StringArray::new_repeated(letter, old.num_rows())) as ArrayRef,
                )])?)
            };
            // The model identifies a column by name, so a column that may be renamed is set in a single step.
            let run = match is_permanent {
                true => {
                    staged(move |head| Ok(vec![head.prepare_update_where(&predicate, &[], set)?]))
                }
                false => at_once(move |table| Ok(table.update(predicate, &[], set)?.version)),
            };
            ("set", effect, run)
        }
        // Writes one layer for each row in a single commit, so that the next writer has to fold the layers.
        11 => {
            let rows = model.matching(&Filter::All(Vec::new()));
            let effect = on_matching(model, &Filter::All(Vec::new()), |model, rows| {
                rows.chunks(1).for_each(|row| model.update(row, "b", |_| Cell::Bytes("yak".into())))
            });
            let set = |_: &RecordBatch| {
                Ok(RecordBatch::try_from_iter([(
                    "b",
                    Arc::new(StringArray::from(vec!["yak"])) as ArrayRef,
                )])?)
            };
            (
                "pile up",
                effect,
                staged(move |head| {
                    rows.iter()
                        .map(|row| {
                            head.prepare_update_where(
                                &fragmenta::col("_rowid").eq(row.get()),
                                &[],
                                set,
                            )
                        })
                        .collect()
                }),
            )
        }
        12..15 => (
            "upsert",
            on_rows(move |model| model.upsert(&given, "id")),
            staged(move |head| head.prepare_upsert(&batch, &["id"], &options)),
        ),
        _ => {
            let seen = model.rows().keys().copied().collect::<Vec<RowId>>();
            let effect = on_rows(move |model| {
                model.delete(&seen);
                model.append(&given);
            });
            (
                "overwrite",
                effect,
                staged(move |head| Ok(vec![head.prepare_overwrite(batch, &options)?])),
            )
        }
    }
}

fn maintain(random: &mut Random) -> (&'static str, Effect, Run) {
    let name = random.pick(&INDEXES);
    let spec = index(random);
    let count = 1 + random.below(2);
    let mut options = CompactionOptions::default();
    (options.target_rows_per_fragment, options.max_source_fragments) =
        (random.pick(&[4, 7, 100, 100]), random.pick(&[None, Some(2)]));
    options.is_size_tiered = random.one_in(4);
    let any = random.pick(&[name, name, scope::SCOPED]);
    let policy = random.pick(&["IGNORE", "DROP_PARTITION_INDEX"]);
    let (name, run): (&str, Run) = match random.below(15) {
        14 => (
            "set policy",
            at_once(move |table| {
                table.set_properties(&[("global-index.column-update-action", Some(policy))])
            }),
        ),
        0 => ("drop index?", at_once(move |table| table.drop_index(name))),
        1..3 => (
            "create index",
            Box::new(move |table| build(table.plan_index(name, &spec.replacing())?)),
        ),
        3..7 => (
            "refresh?",
            Box::new(move |table| {
                build(table.plan_refresh(any, &IndexOptions::new().with("num_segments", count))?)
            }),
        ),
        7..9 => (
            "merge?",
            Box::new(move |table| match table.plan_merge(any, Some(count + 1))? {
                None => Ok(Next::Done(None)),
                Some(task) => then(move |table| {
                    table
                        .run_merge_task(&task)
                        .and_then(|result| then(|table| table.commit_merge(result).map(done)))
                }),
            }),
        ),
        _ => (
            "compact",
            Box::new(move |table| {
                let plan = table.plan_compaction(&options)?;
                then(move |table| {
                    let results = plan
                        .tasks
                        .iter()
                        .map(|task| table.run_compaction_task(task))
                        .collect::<Result<Vec<_>>>()?;
                    then(move |table| Ok(done(table.commit_compaction(&plan, results)?.version)))
                })
            }),
        ),
    };
    (name, on_rows(|_| {}), run)
}

fn alter(random: &mut Random, expected: &Expected, head: Version) -> (&'static str, Effect, Run) {
    let earlier = FIRST_RESTORABLE_VERSION.max(1 + random.below(head.get() as usize));
    let version = Version::new(earlier as u64);
    let new_name = format!("c{head}");
    let extra = expected.model.columns().get(PERMANENT_COLUMNS).cloned();
    let tag = random.pick(&["s", "t"]);
    let named = new_name.clone();
    match (random.below(10), extra) {
        (0..2, _) => (
            "restore?",
            Rc::new(move |expected, versions| {
                expected.model.restore(&versions[earlier - 1].model);
                expected.scope = versions[earlier - 1].scope.clone();
                expected.definitions = versions[earlier - 1].definitions;
            }),
            at_once(move |table| table.restore(version)),
        ),
        (2..4, _) if expected.tags.contains_key(tag) => (
            "drop tag",
            Rc::new(move |expected, _| _ = expected.tags.remove(tag)),
            at_once(move |table| table.drop_tag(tag)),
        ),
        (2..4, _) => (
            "tag?",
            Rc::new(move |expected, _| _ = expected.tags.insert(tag.into(), version)),
            at_once(move |table| table.create_tag(tag, version)),
        ),
        (4..7, _) => {
            let mut options = VacuumOptions::default();
            (options.before_version, options.delete_unverified, options.log_entries) =
                (Some(version), random.one_in(2), random.pick(&[1, 3, 1000]));
            (
                VACUUM,
                Rc::new(move |expected, _| expected.floor = expected.floor.max(version)),
                Box::new(move |table| table.vacuum(&options).map(|_| Next::Done(None))),
            )
        }
        (7, Some(old)) => (
            "drop column",
            on_rows(move |model| model.drop_column(&model.columns()[PERMANENT_COLUMNS].clone())),
            at_once(move |table| table.drop_columns(&[&old])),
        ),
        (8, Some(old)) => {
            let renamed = old.clone();
            (
                "rename column",
                on_rows(move |model| model.rename_column(&renamed, &named)),
                at_once(move |table| table.rename_column(&old, &new_name)),
            )
        }
        _ => (
            "add column",
            on_rows(move |model| model.add_column(&named)),
            at_once(move |table| table.add_columns(&[Field::new(new_name, DataType::Utf8, true)])),
        ),
    }
}
