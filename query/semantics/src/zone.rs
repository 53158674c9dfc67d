//! The session's time zone.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::config::ConfigOptions;

/// The initial time zone of a session. Stored expressions are always evaluated in this zone.
pub const DEFAULT_TIME_ZONE: &str = "UTC";

/// The time zone that determines the date and local time of an instant. An instant is a timestamp
/// with a time zone.
///
/// Arrow stores a zone in the type of each column of instants. SQL treats that zone as a mere
/// label, and uses the session's zone instead.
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

    /// Returns whether a column whose type has the zone `label` has the same local times as this
    /// zone.
    pub(crate) fn agrees_with(&self, label: &str) -> bool {
        *self.0 == *label || (self.is_utc() && is_utc(label))
    }

    /// Returns the Arrow type of an instant that is labelled with this zone.
    pub(crate) fn instant(&self, unit: TimeUnit) -> DataType {
        DataType::Timestamp(unit, Some(self.0.clone()))
    }
}

fn is_utc(zone: &str) -> bool {
    matches!(zone, "UTC" | "Etc/UTC" | "+00:00")
}
