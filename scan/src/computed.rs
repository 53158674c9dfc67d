//! Derives the reader that computes stale cells of expression columns, and decides what a filter can test before that.

use std::sync::Arc;

use fragmenta_filter::Condition;
use fragmenta_format::{ComputedColumn, FieldId, Schema};

use crate::on_read::OnRead;
use crate::{Column, Compute, Reader};

impl Reader {
    /// Returns a reader of the same version that computes the stale cells of expression columns. `self` returns cells
    /// as they are stored.
    ///
    /// `prepare` returns the function that computes a column in a table with the given schema. The derived reader is
    /// cached, separately for callers with and without a compiler.
    pub fn current(
        self: &Arc<Self>,
        has_compiler: bool,
        prepare: impl Fn(&ComputedColumn, &Schema) -> Compute,
    ) -> &Arc<Self> {
        let derive = || {
            let schema = self.whole.schema();
            let stale = self.staleness().iter().filter(|state| !state.computed_on_read.is_empty());
            let on_read: Arc<[OnRead]> = stale
                .filter_map(|state| {
                    let stored = |id: &FieldId| Some(Column::stored(*id, schema.by_id(*id)?));
                    let inputs: Vec<Column> =
                        state.column.generator.inputs().iter().filter_map(stored).collect();
                    Some(OnRead {
                        column: state.column.clone(),
                        rows: state.computed_on_read.clone(),
                        schema: Column::schema(schema, &inputs),
                        field: schema.by_id(state.column.field)?.clone(),
                        compute: prepare(&state.column, schema),
                    })
                })
                .collect();
            (!on_read.is_empty()).then(|| {
                let mut current = self.narrowed(self.manifest.clone());
                current.files.on_read = on_read;
                current
            })
        };
        let slot = usize::from(has_compiler);
        let current = self.current[slot].get_or_init(|| {
            let shared = self.derived.current[slot].get_or_init(derive).as_ref()?;
            Some(Arc::new(shared.through(self.files.folder())))
        });
        current.as_ref().unwrap_or(self)
    }

    /// Returns the conjuncts of `condition` that can be tested before reading any column for which `is_deferred`
    /// holds. Returns `None` if the condition reads no such column.
    ///
    /// A conjunct that can fail on some rows is never moved ahead of earlier conjuncts, because they may guard it.
    pub(crate) fn testable_first(
        &self,
        condition: &Condition,
        is_deferred: impl Fn(FieldId) -> bool,
    ) -> Option<Vec<Condition>> {
        let parts = condition.conjuncts();
        let must_wait = |part: &Condition| {
            let schema = self.manifest.schema();
            part.columns()
                .iter()
                .any(|name| schema.field(name).is_ok_and(|(id, _)| is_deferred(id)))
        };
        let (before, after) = parts.split_at(parts.iter().position(must_wait)?);
        let cannot_fail = |part: &&Condition| matches!(part, Condition::Leaf(leaf) if !leaf.operand.is_computed());
        let after = after.iter().filter(cannot_fail).filter(|part| !must_wait(part));
        Some(before.iter().chain(after).cloned().collect())
    }
}
