//! Runs queries from the plans that a session has [kept](crate::kept).

use std::sync::Arc;

use datafusion::execution::SessionState;
use datafusion::prelude::SessionContext;
use fragmenta::Result;
use fragmenta_provider::bridge::blocking;
use fragmenta_provider::{RegisteredFunction, start_lookup};
use fragmenta_views::StatementSnapshot;

use super::{Connection, Session};
use crate::catalog::register;
use crate::kept::KeptPlans;
use crate::output::Output;
use crate::parameters::Parameters;
use crate::resolver::{Purpose, Resolver};
use crate::syntax::{Control, Parsed, Shape, Statement};

/// A session's settings at one time, and the plans that were made under them. Forks share it until they change a setting.
#[derive(Debug)]
pub(super) struct Planner {
    pub(super) state: SessionState,
    plans: KeptPlans,
}

impl Planner {
    pub(super) fn new(mut state: SessionState, connection: &Connection) -> Arc<Self> {
        // This drops the resolver of the last statement, which may hold a transaction's files.
        register(&mut state, &connection.new_resolver());
        RegisteredFunction::register_all(&mut state, &connection.database);
        Arc::new(Self { state, plans: KeptPlans::default() })
    }
}

impl Connection {
    pub(super) fn new_resolver(&self) -> Resolver {
        Resolver::new(
            StatementSnapshot::new(self.database.clone(), self.cache.clone()),
            Purpose::Query(None),
        )
    }
}

impl Session {
    /// Returns the context that plans statements. It is made on first use, because a kept plan needs none.
    pub(super) fn context(&self) -> &SessionContext {
        self.context.get_or_init(|| {
            let mut state = self.planner.state.clone();
            register(&mut state, &self.resolver);
            SessionContext::new_with_state(state)
        })
    }

    /// Returns the planner for the present settings, which is a new one if a statement has changed them.
    pub(super) fn current_planner(&self) -> Arc<Planner> {
        let has_changed = |context: &&SessionContext| {
            !Arc::ptr_eq(
                context.state_ref().read().config_options(),
                self.planner.state.config_options(),
            )
        };
        match self.context.get().filter(has_changed) {
            Some(context) => Planner::new(context.state(), &self.connection),
            None => self.planner.clone(),
        }
    }

    /// A temporary table or a frame may hide a stored table, so a session that has either keeps no plans.
    fn keeps_plans(&self) -> bool {
        self.connection.temporary.database().is_none() && self.connection.frames.is_empty()
    }

    pub(super) fn shape_of(&self, parsed: &Parsed) -> Option<Shape> {
        self.keeps_plans().then(|| Shape::of(parsed))?
    }

    /// Starts `statement` on this thread, if it has a kept plan that looks up a few rows in an index on a local disk. Returns
    /// `None`, and changes nothing, for any other statement and after any error. This call blocks, and so does reading
    /// the rows.
    pub(crate) fn try_lookup(&mut self, statement: &Statement) -> Option<Output> {
        match statement.parsed() {
            _ if self.may_nest_deeply(statement) => None,
            Parsed::Control(Control::Execute(call)) => {
                let bound = self.bind_literals(call)?.ok()?;
                self.look_up(|session| session.shape_of(&bound))
            }
            parsed => self.look_up(|session| session.shape_of(parsed)),
        }
    }

    /// Like [`try_lookup`](Self::try_lookup), for a statement that has placeholders. It is not parsed again.
    pub(crate) fn try_lookup_with(
        &mut self,
        statement: &Statement,
        parameters: &Parameters,
    ) -> Option<Output> {
        (!self.may_nest_deeply(statement)).then_some(())?;
        let Parsed::Unbound(statement) = statement.parsed() else { return None };
        let values = parameters.values_for(&statement.placeholders(), 0).ok()?;
        self.look_up(|session| {
            session.keeps_plans().then(|| Shape::with_values(statement, &values))?
        })
    }

    fn look_up(&mut self, shape: impl FnOnce(&Self) -> Option<Shape>) -> Option<Output> {
        self.planner = self.current_planner();
        let (database, cache) = match &self.connection.transaction {
            Some(open) => self.connection.configured(open.check_open().ok().and(open.started())?),
            None => self.connection.outside_transaction(),
        };
        (!database.store().is_remote() && database.monitor().check().is_ok()).then_some(())?;
        let shape = shape(self)?;
        let purpose = Purpose::Query(Some(self.connection.cluster.clone()));
        let resolver = Resolver::new(StatementSnapshot::new(database, cache), purpose);
        self.planner.plans.may_look_up(&shape).then_some(())?;
        let plan = self.planner.plans.bind(&shape, &resolver).ok()??;
        let has_views = resolver.snapshot().pinned().iter().any(|table| table.lineage().is_some());
        (!has_views || !self.connection.refreshes_views()).then_some(())?;
        let (rows, warnings) = start_lookup(&self.planner.state, &plan).ok()??;
        let output = Output::streaming(rows)
            .with_warnings(warnings)
            .with_sources(resolver.snapshot().pinned());
        Some(self.connection.transaction.iter().fold(output, Output::within))
    }

    /// Runs the query that has `shape` from its kept plan, which this makes if the shape has been seen before. Returns
    /// `None` if the query must be planned as usual. The statement must have begun.
    pub(super) async fn run_kept(&self, shape: Shape) -> Result<Option<Output>> {
        let (planner, resolver) = (self.planner.clone(), self.resolver.clone());
        if planner.plans.is_due(&shape) {
            Box::pin(planner.plans.keep(&shape, self.context().state(), &resolver)).await;
        }
        if !planner.plans.has(&shape) {
            return Ok(None);
        }
        match blocking(move || planner.plans.bind(&shape, &resolver)).await? {
            Some(plan) => self.runner(self.context().clone()).run_optimized(plan).await.map(Some),
            None => Ok(None),
        }
    }
}
