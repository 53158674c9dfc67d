//! Validates and reads the table properties that configure the engine.
//!
//! Properties of other table formats are rejected. Any other property is stored as the user's note.

mod foreign;

use std::num::NonZeroU64;
use std::time::Duration;

use crate::{Entity, Error, Family, Options, Result};

const ENABLED: &str = "global-index.enabled";
const SEARCH_MODE: &str = "global-index.search-mode";
const SCALAR_MODE: &str = "scalar-index.search-mode";
const TEXT_MODE: &str = "full-text-index.search-mode";
const VECTOR_MODE: &str = "vector-index.search-mode";
const UPDATE_ACTION: &str = "global-index.column-update-action";
const WAITS: &str = "visibility-callback.enabled";
const TIMEOUT: &str = "visibility-callback.timeout";
const SORTED_ROWS: &str = "sorted-index.records-per-range";
const SORTED_TASKS: &str = "sorted-index.build.max-parallelism";
const SHARD_ROWS: &str = "global-index.row-count-per-shard";
const SHARDS: &str = "global-index.build.max-shard";
const SHARD_TASKS: &str = "global-index.build.max-parallelism";
const DYNAMIC_OVERWRITE: &str = "dynamic-partition-overwrite";
const RETENTION: &str = "history.retention";
const PAIMON_RETENTION: &str = "snapshot.time-retained";
const THREADS: &str = "global-index.thread-num";

/// A name within this edit distance of an engine property is taken for a misspelling of it.
const MAX_TYPOS: usize = 2;

/// The values that a property accepts.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Choice(&'static [&'static str]),
    Count,
    Duration,
    /// A duration that requires a unit, since a bare 30 more likely means days than milliseconds.
    Retention,
    Location,
}

const FLAG: Kind = Kind::Choice(&["true", "false"]);
const MODE: Kind = Kind::Choice(&["full", "detail", "fast"]);

const KNOWN: [(&str, Kind); 18] = [
    (ENABLED, FLAG),
    (SEARCH_MODE, MODE),
    (SCALAR_MODE, MODE),
    (TEXT_MODE, MODE),
    (VECTOR_MODE, MODE),
    (UPDATE_ACTION, Kind::Choice(&["IGNORE", "THROW_ERROR", "DROP_PARTITION_INDEX"])),
    (WAITS, FLAG),
    (DYNAMIC_OVERWRITE, FLAG),
    (TIMEOUT, Kind::Duration),
    (Properties::EXTERNAL_PATH, Kind::Location),
    (SORTED_ROWS, Kind::Count),
    (SORTED_TASKS, Kind::Count),
    (SHARD_ROWS, Kind::Count),
    (SHARDS, Kind::Count),
    (SHARD_TASKS, Kind::Count),
    (THREADS, Kind::Count),
    (RETENTION, Kind::Retention),
    (PAIMON_RETENTION, Kind::Duration),
];

/// What happens when an update changes a column that an index is keyed by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UpdateAction {
    /// The updated rows leave the index's coverage.
    Uncover,
    /// The update fails.
    Refuse,
    /// All rows of the updated partitions leave the index's coverage.
    UncoverPartitions,
}

/// How an index build is divided into segments and run. The planner chooses any value that is
/// `None`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sizing {
    /// The target number of rows in a segment.
    pub rows: Option<u64>,
    /// The maximum number of segments in one build. Segments grow beyond `rows` to stay within it.
    pub segments: Option<u64>,
    /// The maximum number of threads.
    pub threads: Option<u64>,
}

/// A typed view of a table's properties, with optional overrides from a read or a build.
///
/// A value that this release cannot parse counts as unset.
#[derive(Clone, Copy, Debug)]
pub struct Properties<'a> {
    stored: &'a Options,
    overrides: &'a Options,
}

impl<'a> Properties<'a> {
    /// The name of the property that says where new segments are written.
    pub const EXTERNAL_PATH: &'static str = "global-index.external-path";

    /// The [`retention`](Self::retention) of a table that sets none.
    pub const DEFAULT_RETENTION: Duration = Duration::from_hours(7 * 24);

    /// Creates a view of the `stored` properties, with no overrides.
    pub fn new(stored: &'a Options) -> Self {
        Self { stored, overrides: stored }
    }

    /// Returns a view in which `overrides` take precedence over the stored properties.
    #[must_use]
    pub fn under(self, overrides: &'a Options) -> Self {
        Self { overrides, ..self }
    }

    /// Whether `name` is an engine property, or has the same first dotted part as one and so is
    /// probably misspelt.
    pub fn is_reserved(name: &str) -> bool {
        let group = |name: &str| name.split_once('.').map(|(group, _)| group.to_owned());
        // `history.` and `snapshot.` are not reserved, since other systems and users' notes use
        // them too.
        let is_in_group = |known: &str| {
            !Self::is_retention(known) && group(known).is_some() && group(known) == group(name)
        };
        KNOWN.iter().any(|(known, _)| *known == name || is_in_group(known))
    }

    /// Whether a property sets the [`retention`](Self::retention).
    pub fn is_retention(name: &str) -> bool {
        [RETENTION, PAIMON_RETENTION].contains(&name)
    }

    /// Whether a property affects only reads.
    pub fn is_for_reads(name: &str) -> bool {
        name == ENABLED || KNOWN.contains(&(name, MODE))
    }

    /// Whether a property affects only the sizing of index builds.
    pub fn is_for_builds(name: &str) -> bool {
        KNOWN.contains(&(name, Kind::Count))
    }

    /// Fails if `name` is a misspelt engine property, if `value` is not valid for the property, or if the
    /// property belongs to another system and would have no effect here. A `value` of `None` unsets
    /// the property, which fails only for a [reserved](Self::is_reserved) name that is unknown.
    pub fn check(name: &str, value: Option<&str>) -> Result<()> {
        let kind = KNOWN.iter().find(|(known, _)| *known == name).map(|(_, kind)| *kind);
        // Stored as a note, a misspelt retention or overwrite mode would lose data that the user meant to keep.
        let is_misspelt =
            || KNOWN.iter().any(|(known, _)| strsim::osa_distance(known, name) <= MAX_TYPOS);
        if kind.is_none() && (Self::is_reserved(name) || (value.is_some() && is_misspelt())) {
            return Err(Error::not_found(Entity::Option, name, KNOWN.map(|(known, _)| known)));
        }
        let Some(value) = value else { return Ok(()) };
        let Some(kind) = kind else { return foreign::check(name, value) };
        let wanted = match kind {
            Kind::Choice(all) if !all.iter().any(|one| one.eq_ignore_ascii_case(value)) => {
                format!("one of {}", all.join(", "))
            }
            Kind::Count if count(value).is_none() => "a whole number above 0".to_owned(),
            Kind::Duration if duration(value).is_none() => {
                "a duration such as '500 ms', '10 s' or '30 min'".to_owned()
            }
            Kind::Retention if parse_period(value).is_none() => {
                "a duration with its unit, such as '12 hours' or '30 days'".to_owned()
            }
            Kind::Location if value.is_empty() => "a folder".to_owned(),
            _ => return Ok(()),
        };
        Err(Error::invalid(format!("property '{name}' must be {wanted}, not '{value}'")))
    }

    /// Whether reads may search indexes.
    pub fn uses_indexes(self) -> bool {
        !self.is(ENABLED, "false")
    }

    /// Whether a read through an index of `family` skips the rows that the index does not cover.
    pub fn is_fast(self, family: Family) -> bool {
        let family_mode = match family {
            Family::Scalar => SCALAR_MODE,
            Family::FullText => TEXT_MODE,
            Family::Vector => VECTOR_MODE,
        };
        self.is(if self.get(family_mode).is_some() { family_mode } else { SEARCH_MODE }, "fast")
    }

    /// What happens when an update changes an indexed column.
    pub fn update_action(self) -> UpdateAction {
        if self.is(UPDATE_ACTION, "THROW_ERROR") {
            UpdateAction::Refuse
        } else if self.is(UPDATE_ACTION, "DROP_PARTITION_INDEX") {
            UpdateAction::UncoverPartitions
        } else {
            UpdateAction::Uncover
        }
    }

    /// How long a writer waits for indexes to cover its rows, or `None` if it does not wait.
    pub fn visibility_wait(self) -> Option<Duration> {
        let timeout = || self.get(TIMEOUT).and_then(duration).unwrap_or(Duration::from_mins(30));
        self.is(WAITS, "true").then(timeout)
    }

    /// Whether an overwrite replaces only the partitions that its rows are in.
    pub fn overwrites_dynamically(self) -> bool {
        self.is(DYNAMIC_OVERWRITE, "true")
    }

    /// How long a superseded version, or a dropped table, is kept.
    pub fn retention(self) -> Duration {
        let history = self.get(RETENTION).and_then(parse_period);
        history
            .or_else(|| self.get(PAIMON_RETENTION).and_then(duration))
            .unwrap_or(Self::DEFAULT_RETENTION)
    }

    /// Where new segments are written, if not in the table's folder.
    pub fn external_path(self) -> Option<&'a str> {
        self.get(Self::EXTERNAL_PATH)
    }

    /// The sizing of builds for the index method `method`.
    pub fn sizing(self, method: &str) -> Sizing {
        let get = |name: &str| self.get(name).and_then(count);
        let (rows, segments, tasks) = match method {
            "btree" | "bitmap" | "label_list" => (get(SORTED_ROWS), None, get(SORTED_TASKS)),
            _ => (get(SHARD_ROWS), get(SHARDS), get(SHARD_TASKS)),
        };
        Sizing { rows, segments, threads: tasks.into_iter().chain(get(THREADS)).min() }
    }

    fn get(self, name: &str) -> Option<&'a str> {
        self.overrides.get(name).or_else(|| self.stored.get(name)).map(String::as_str)
    }

    fn is(self, name: &str, value: &str) -> bool {
        self.get(name).is_some_and(|actual| actual.eq_ignore_ascii_case(value))
    }
}

fn count(text: &str) -> Option<u64> {
    text.parse().ok().map(NonZeroU64::get)
}

/// Parses a duration that has a unit, such as `30 s` or `12 hours`.
pub fn parse_period(text: &str) -> Option<Duration> {
    duration(text).filter(|time| time.is_zero() || text.contains(char::is_alphabetic))
}

/// Parses a duration in Paimon's spellings. A number with no unit is in milliseconds.
fn duration(text: &str) -> Option<Duration> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let seconds = match unit.trim().to_lowercase().as_str() {
        "" | "ms" | "milli" | "millis" | "millisecond" | "milliseconds" => 0.001,
        "s" | "sec" | "secs" | "second" | "seconds" => 1.0,
        "m" | "min" | "mins" | "minute" | "minutes" => 60.0,
        "h" | "hour" | "hours" => 3600.0,
        "d" | "day" | "days" => 86_400.0,
        "w" | "week" | "weeks" => 604_800.0,
        _ => return None,
    };
    Duration::try_from_secs_f64(number.trim().parse::<f64>().ok()? * seconds).ok()
}
