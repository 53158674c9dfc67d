//! Resolves refreshes of a materialized view, whose lineage records the source versions that its
//! rows reflect.

use std::sync::Arc;

use fragmenta_format::{Change, Error, Lineage, Result, ViewState};

use super::draft::Draft;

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
