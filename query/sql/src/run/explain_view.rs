//! Runs `EXPLAIN` for materialized views and arrangements. All functions here block.

use std::sync::Arc;

use fragmenta::{Entity, Result, Snapshot};
use fragmenta_format::{Object, counted};
use fragmenta_memory::format_size;
use fragmenta_views::materialized::{self, Refreshed};
use fragmenta_views::{Planner, StatementSnapshot, ViewPlan};

use super::Runner;
use crate::catalog::SqlPlanner;
use crate::output::{Output, texts};
use crate::syntax::Explained;

impl Runner {
    pub(super) fn explain_view(
        &self,
        snapshot: &Arc<StatementSnapshot>,
        what: Explained,
    ) -> Result<Output> {
        let names = self.names();
        let (definition, stored) = match what {
            Explained::NewView(view) => (self.view(snapshot, &view)?, None),
            Explained::NewIndex(on, index)
                if self.is_arrangement(&names.resolve(&on), &index)? =>
            {
                (self.arrangement(snapshot, &names.resolve(&on), &index)?, None)
            }
            Explained::NewIndex(on, _) => {
                let table = snapshot.pin(&names.resolve(&on))?;
                let text = format!(
                    "none: this index is built from the files of table '{}'",
                    table.table().name()
                );
                return plans(vec![("arrangements", text)]);
            }
            Explained::Refresh(name) => {
                let name = names.resolve(&name);
                (
                    snapshot.get(&Object::MaterializedView(name.clone()))?.clone(),
                    Some(snapshot.pin(&name)?),
                )
            }
            Explained::AnalyzedRefresh(name, options) => {
                return analyzed(self.refresh_view(&names.resolve(&name), options)?);
            }
        };
        let plan = SqlPlanner.plan(snapshot, &definition, false)?;
        let obstacle = match &stored {
            Some(view) => materialized::obstacle(view, snapshot, &SqlPlanner, &definition)?,
            None => plan.obstacle().map(str::to_owned),
        };
        let read = definition
            .dependencies
            .iter()
            .filter(|dependency| dependency.object.entity() == Entity::Index);
        let mut lines = vec![
            (
                "upkeep",
                obstacle.map_or("incremental".to_owned(), |reason| format!("recomputed: {reason}")),
            ),
            (
                "arrangements",
                or_none(read.map(|dependency| dependency.object.to_string()).collect(), ", "),
            ),
            ("logical_plan", plan.optimized()?.display_indent().to_string()),
            ("state", or_none(state(&plan, stored.as_ref()), "\n")),
        ];
        lines.extend(plan.rules_text().map(|rules| ("change_rules", rules)));
        let last = stored.as_ref().and_then(|view| view.view_state()?.rebuild_reason.as_ref());
        lines.extend(last.map(|reason| ("last_refresh", format!("rebuilt, because {reason}"))));
        plans(lines)
    }
}

/// Describes each index that a view keeps, with its size if the view is `stored`.
fn state(plan: &ViewPlan, stored: Option<&Snapshot>) -> Vec<String> {
    let Some(view) = stored else { return plan.index_labels() };
    let indexes = view.view_state().into_iter().flat_map(|state| &state.indexes);
    indexes
        .map(|index| {
            format!(
                "{}: {}, {}",
                index.label,
                counted(index.rows(), "row"),
                format_size(index.bytes())
            )
        })
        .collect()
}

fn analyzed(done: Refreshed) -> Result<Output> {
    let mut lines = vec![
        (
            "mode",
            done.rebuild_reason
                .map_or(done.mode.to_owned(), |reason| format!("rebuild, because {reason}")),
        ),
        ("rows_inserted", done.rows_inserted.to_string()),
        ("rows_deleted", done.rows_deleted.to_string()),
    ];
    if done.mode != "rebuild" {
        lines.push(("source_rows_read", done.source_rows_read.to_string()));
        lines.push(("state_rows_read", done.state_rows_read.to_string()));
    }
    plans(lines).map(|output| output.with_warnings(done.warnings))
}

fn or_none(items: Vec<String>, separator: &str) -> String {
    if items.is_empty() { "none".to_owned() } else { items.join(separator) }
}

fn plans(lines: Vec<(&str, String)>) -> Result<Output> {
    let (kinds, plans): (Vec<&str>, Vec<String>) = lines.into_iter().unzip();
    Output::of([("plan_type", texts(kinds)), ("plan", texts(plans))])
}
