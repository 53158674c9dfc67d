//! Resolves refreshes of a materialized view, whose lineage records the source versions that its
//! rows reflect.

use std::sync::Arc;

use fragmenta_format::{Change, Error, Lineage, Manifest, Result};

use super::draft::Draft;
use crate::{Action, Transaction};

/// Fails if the transaction changes a materialized view's rows or columns without advancing its
/// lineage.
pub(super) fn check_writable(transaction: &Transaction, head: &Manifest) -> Result<()> {
    use Action::*;
    let writes = |action: &Action| {
        matches!(
            action,
            Append(_)
                | Overwrite { .. }
                | Replace { .. }
                | Delete(_)
                | Write { .. }
                | Move { .. }
                | AddColumns(_)
                | DropColumn(_)
                | RenameColumn(..)
                | AlterSchema { .. }
                | RetypeColumn { .. }
                | Restore(_)
        )
    };
    let advances = transaction.actions.iter().any(|action| matches!(action, Advance { .. }));
    match head.lineage().is_some() && !advances && transaction.actions.iter().any(writes) {
        true => Err(Error::invalid("a materialized view is read-only: only a refresh changes it")),
        false => Ok(()),
    }
}

pub(super) fn advance(draft: &mut Draft<'_>, from: Option<&Lineage>, to: &Lineage) -> Result<()> {
    if draft.manifest().lineage() != from {
        return Err(Error::conflict("another refresh of the view has committed"));
    }
    draft.note("source versions recorded".to_owned());
    draft.push(Change::SetLineage(Arc::new(to.clone())))
}
