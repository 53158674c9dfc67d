//! Resolves refreshes of a materialized view, whose lineage records the source versions that its
//! rows reflect.

use std::sync::Arc;

use fragmenta_format::{Change, Error, FieldId, Lineage, Manifest, Result, ViewState};

use super::draft::Draft;
use crate::{Action, Transaction};

/// Fails if the transaction changes a materialized view's rows or columns without advancing its
/// lineage. Computed columns may be added, renamed and dropped, since they are not part of the view's query.
pub(super) fn check_writable(transaction: &Transaction, head: &Manifest) -> Result<()> {
    use Action::*;
    let is_computed = |id: &FieldId| {
        let defines = |action: &Action| matches!(action, SetGenerator(field, _) if field == id);
        head.computed_by_id(*id).is_some() || transaction.actions.iter().any(defines)
    };
    let writes = |action: &Action| match action {
        AddColumns(added) => !added.iter().all(|(id, _)| is_computed(id)),
        DropColumn(id) | RenameColumn(id, _) => !is_computed(id),
        other => matches!(
            other,
            Append(_)
                | Overwrite { .. }
                | Replace { .. }
                | Delete(_)
                | Write { .. }
                | Move { .. }
                | AlterSchema { .. }
                | RetypeColumn { .. }
                | Restore(_)
        ),
    };
    let advances = transaction.actions.iter().any(|action| matches!(action, Advance { .. }));
    match head.lineage().is_some() && !advances && transaction.actions.iter().any(writes) {
        true => Err(Error::invalid("a materialized view is read-only: only a refresh changes it")),
        false => Ok(()),
    }
}

pub(super) fn advance(draft: &mut Draft<'_>, from: Option<&Lineage>, to: &Lineage) -> Result<()> {
    if draft.manifest().lineage() != from {
        return Err(overtaken());
    }
    draft.note("source versions recorded".to_owned());
    draft.push(Change::SetLineage(Arc::new(to.clone())))
}

pub(super) fn set_state(
    draft: &mut Draft<'_>,
    from: Option<&Arc<ViewState>>,
    to: &Arc<ViewState>,
) -> Result<()> {
    if draft.manifest().view_state() != from {
        return Err(overtaken());
    }
    to.rebuild_reason.iter().for_each(|reason| draft.note(format!("rebuilt, because {reason}")));
    draft.push(Change::SetViewState(to.clone()))
}

fn overtaken() -> Error {
    Error::conflict("another refresh of the view has committed")
}
