//! The session's time zone.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::config::ConfigOptions;

/// The time zone of a session until it is set, and of every stored expression.
pub const DEFAULT_TIME_ZONE: &str = "UTC";

/// The zone in which an instant has a date and a clock time.
///
/// Arrow keeps a zone in the type of each column of instants. In SQL that zone is only a label, and the
/// session's zone decides.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Zone(Arc<str>);

impl Zone {
    pub(crate) fn of(options: &ConfigOptions) -> Self {
        Self(
            options
                .execution
                .time_zone
                .as_ref()
                .map_or(DEFAULT_TIME_ZONE, |zone| zone.as_str())
                .into(),
        )
    }

    pub(crate) fn utc() -> Self {
        Self(DEFAULT_TIME_ZONE.into())
    }

    pub(crate) fn name(&self) -> &str {
        &self.0
    }

    pub(crate) fn is_utc(&self) -> bool {
        is_utc(&self.0)
    }

    /// Whether a column with this label has the session's clock times.
    pub(crate) fn agrees_with(&self, label: &str) -> bool {
        *self.0 == *label || (self.is_utc() && is_utc(label))
    }

    /// The type of an instant in this zone.
    pub(crate) fn instant(&self, unit: TimeUnit) -> DataType {
        DataType::Timestamp(unit, Some(self.0.clone()))
    }
}

fn is_utc(zone: &str) -> bool {
    matches!(zone, "UTC" | "Etc/UTC" | "+00:00")
}

/// How many nanoseconds make one `unit`.
pub(crate) fn nanoseconds_in(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    }
}
