//! Submits a request until it has a final outcome. Between attempts, the writer waits for reservations and checks
//! concurrent rows on its own thread, so that the group leader never has to.

use std::sync::Arc;
use std::time::Duration;

use fragmenta_format::{Catalog, Error, Result, TableId};

use super::request::{Outcome, Request, Resolved};
use super::{DatabaseLog, Reservation};
use crate::Priority;

/// After this many checks of concurrent rows, a commit reserves its tables, so that steady writers cannot starve
/// it. The first reservation has this duration, and each later one is twice as long.
const CHECKS_BEFORE_RESERVING: (u32, Duration) = (4, Duration::from_millis(250));

/// Receives the last catalog in which a transaction's reads held, and a later one. It fails if they do not
/// hold in the later one.
pub(super) type Validate<'a> = &'a dyn Fn(&Arc<Catalog>, &Arc<Catalog>) -> Result<()>;

impl DatabaseLog {
    /// Commits `request`. An error from `check_cancelled` ends a wait for another writer's reservation.
    pub(crate) fn commit_request(
        self: &Arc<Self>,
        mut request: Request,
        validate: Validate<'_>,
        check_cancelled: &dyn Fn() -> Result<()>,
    ) -> Result<Resolved> {
        let was_reserved = request.priority.is_some();
        let mut checks = 0;
        let mut _reservations = Vec::new();
        loop {
            let outcome;
            (request, outcome) = self.submit(request)?;
            let busy = busy_tables(&request, &outcome);
            checks += u32::from(!busy.is_empty());
            let (limit, wait) = CHECKS_BEFORE_RESERVING;
            if !busy.is_empty() && checks % limit == 0 && !was_reserved && self.overlay.is_none() {
                let priority = *request.priority.get_or_insert_with(|| self.priority());
                let wait = wait.saturating_mul(2_u32.saturating_pow(checks / limit - 1));
                _reservations = self.reserve_tables(&busy, priority, wait).unwrap_or_default();
            }
            let work = match outcome {
                Outcome::Added(resolved) | Outcome::Settled(resolved) => return Ok(resolved),
                Outcome::Blocked(lease) => self.wait_for(&lease, check_cancelled),
                Outcome::Check(unchecked) => unchecked.iter().try_for_each(|new| {
                    new.checker.check(&new.head, &new.rows)?;
                    request.tables[new.table].concurrent.mark_checked(&new.head);
                    Ok(())
                }),
                Outcome::Validate(catalog) => request.reads.iter_mut().try_for_each(|reads| {
                    validate(&std::mem::replace(&mut reads.validated, catalog.clone()), &catalog)
                }),
                Outcome::Deferred => Ok(()),
            };
            work.map_err(|error| self.failure_of(&request, request.explain(error)))?;
        }
    }

    /// Asks the other writers of `tables` to wait for up to `duration`.
    ///
    /// It also commits an empty entry, so that every later committer must read the log and sees the
    /// reservations.
    pub(crate) fn reserve_tables(
        self: &Arc<Self>,
        tables: &[TableId],
        priority: Priority,
        duration: Duration,
    ) -> Result<Vec<Reservation>> {
        let reservations = tables.iter().map(|id| self.reserve(Some(*id), priority, duration));
        let reservations = reservations.collect::<Result<_>>()?;
        match self.commit(Vec::new()) {
            // The entry is empty, so it does not matter whether it was committed.
            Ok(()) | Err(Error::UnknownOutcome { .. }) => Ok(reservations),
            Err(error) => Err(error),
        }
    }
}

/// Returns the tables that `request` edits or has read, if `outcome` asks its writer for a check.
fn busy_tables(request: &Request, outcome: &Outcome) -> Vec<TableId> {
    let is_busy = matches!(outcome, Outcome::Check(_) | Outcome::Validate(_));
    let edited = request.tables.iter().map(|table| table.history.id);
    let read = request.reads.iter().flat_map(|reads| reads.tables.iter().copied());
    let mut tables = Vec::from_iter(edited.chain(read).filter(|_| is_busy));
    tables.sort_unstable();
    tables.dedup();
    tables
}
