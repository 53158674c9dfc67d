//! How this crate gets the plan of a view, without parsing SQL.

use std::fmt::Debug;
use std::sync::Arc;

use fragmenta::Result;
use fragmenta_format::Definition;

use crate::delta::ViewPlan;
use crate::snapshot::StatementSnapshot;

/// Plans the stored query of a materialized view or an arrangement.
pub trait Planner: Debug + Send + Sync {
    /// Plans the query of `definition` on the table versions in `snapshot`. It may block.
    ///
    /// The plan may look rows up in the arrangements that `definition` depends on. Unless `builds_arrangements` is
    /// set, it uses only those that are already in memory.
    fn plan(
        &self,
        snapshot: &Arc<StatementSnapshot>,
        definition: &Arc<Definition>,
        builds_arrangements: bool,
    ) -> Result<ViewPlan>;
}
