//! PostgreSQL's settings that the server keeps itself. All others belong to the session.

use std::collections::BTreeMap;
use std::time::Duration;

use fragmenta_postgres::Zone;
use fragmenta_postgres::error::{BAD_VALUE, Failure, Result};

use self::Values::{Any, Fixed, OneOf};

pub(crate) const SERVER_VERSION: &str = "15.0";
pub(crate) const TIME_ZONE: &str = "TimeZone";
pub(crate) const SEARCH_PATH: &str = "search_path";
pub(crate) const ISOLATION: &str = "default_transaction_isolation";
pub(crate) const LEVELS: [&str; 4] =
    ["read uncommitted", "read committed", "repeatable read", "serializable"];
const APPLICATION: &str = "application_name";
const TIMEOUT: &str = "statement_timeout";
const MESSAGES: &str = "client_min_messages";

/// What a setting may be set to.
#[derive(Clone, Copy)]
enum Values {
    Any,
    /// Any of these spellings, which all mean the default.
    Fixed(&'static [&'static str]),
    OneOf(&'static [&'static str]),
}

/// Each setting's name, its default, the values that it takes, and whether a client is told when it changes.
const SETTINGS: [(&str, &str, Values, bool); 21] = [
    (APPLICATION, "", Any, true),
    ("bytea_output", "hex", Fixed(&[]), false),
    ("client_encoding", "UTF8", Fixed(&["utf-8", "unicode", "sql_ascii"]), true),
    (MESSAGES, "notice", OneOf(&["log", "notice", "warning", "error"]), false),
    ("DateStyle", "ISO, MDY", Fixed(&["iso"]), true),
    (ISOLATION, "repeatable read", OneOf(&LEVELS), false),
    ("default_transaction_read_only", "off", Fixed(&["false"]), true),
    // Any value above 0 asks for the shortest text that reads back as the same float.
    ("extra_float_digits", "1", OneOf(&["1", "2", "3"]), false),
    ("in_hot_standby", "off", Fixed(&[]), true),
    ("integer_datetimes", "on", Fixed(&[]), true),
    ("IntervalStyle", "postgres", Fixed(&[]), true),
    ("lc_collate", "C", Fixed(&[]), false),
    ("max_identifier_length", "63", Fixed(&[]), false),
    ("max_index_keys", "32", Fixed(&[]), false),
    (SEARCH_PATH, fragmenta::TableName::DEFAULT_NAMESPACE, Any, false),
    ("server_encoding", "UTF8", Fixed(&[]), true),
    ("server_version", SERVER_VERSION, Fixed(&[]), true),
    ("server_version_num", "150000", Fixed(&[]), false),
    ("standard_conforming_strings", "on", Fixed(&["true"]), true),
    (TIMEOUT, "0", Any, false),
    (TIME_ZONE, "UTC", Any, true),
];

#[derive(Clone)]
pub(crate) struct Settings {
    values: BTreeMap<&'static str, String>,
    pub(crate) zone: Zone,
    pub(crate) timeout: Option<Duration>,
}

/// Returns the usual spelling of `name`, if it is one of the server's settings.
pub(crate) fn known(name: &str) -> Option<&'static str> {
    SETTINGS.iter().map(|(known, ..)| *known).find(|known| known.eq_ignore_ascii_case(name))
}

impl Settings {
    pub(crate) fn new() -> Result<Self> {
        let values =
            SETTINGS.iter().map(|(name, default, ..)| (*name, (*default).to_owned())).collect();
        Ok(Self { values, zone: Zone::named("UTC")?, timeout: None })
    }

    /// Returns the value of a [`known`] setting.
    pub(crate) fn get(&self, name: &str) -> &str {
        self.values.get(name).map_or("", String::as_str)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = (&'static str, &str)> {
        self.values.iter().map(|(name, value)| (*name, value.as_str()))
    }

    /// Returns the settings whose values a client must be told.
    pub(crate) fn reported(&self) -> impl Iterator<Item = (&'static str, &str)> {
        SETTINGS
            .iter()
            .filter(|(.., is_reported)| *is_reported)
            .map(|(name, ..)| (*name, self.get(name)))
    }

    /// Returns whether transactions are serializable by default. All other levels mean snapshot isolation.
    pub(crate) fn is_serializable(&self) -> bool {
        self.get(ISOLATION) == "serializable"
    }

    /// Returns whether the client is `psql`, which prints values without parsing them.
    pub(crate) fn is_psql(&self) -> bool {
        self.get(APPLICATION) == "psql"
    }

    pub(crate) fn wants_warnings(&self) -> bool {
        self.get(MESSAGES) != "error"
    }

    /// Changes a [`known`] setting.
    pub(crate) fn set(&mut self, name: &'static str, value: &str) -> Result<()> {
        let Some((_, default, values, _)) = SETTINGS.iter().find(|(known, ..)| *known == name)
        else {
            return Ok(());
        };
        let refuse = |wanted: &str| {
            Failure::new(BAD_VALUE, format!("{name} must be {wanted}, not '{value}'"))
        };
        let is_value = |word: &&&str| word.eq_ignore_ascii_case(value);
        let mut value = match values {
            Any => value,
            Fixed(spellings) => spellings
                .iter()
                .chain([default])
                .find(is_value)
                .map(|_| *default)
                .ok_or_else(|| refuse(default))?,
            OneOf(words) => {
                words.iter().find(is_value).ok_or_else(|| refuse(&words.join(" or ")))?
            }
        }
        .to_owned();
        match name {
            TIME_ZONE => {
                self.zone = Zone::named(&value)?;
                value = self.zone.name.to_string();
            }
            TIMEOUT => {
                self.timeout = Some(duration(&value).ok_or_else(|| refuse("a duration"))?)
                    .filter(|time| !time.is_zero())
            }
            SEARCH_PATH => {
                let mut names =
                    Vec::from_iter(value.split(',').map(|name| name.trim().trim_matches('"')));
                names.retain(|name| !["pg_catalog", "$user"].contains(name));
                let [name] = names[..] else { return Err(refuse("one namespace")) };
                value = name.to_owned();
            }
            _ => {}
        }
        self.values.insert(name, value);
        Ok(())
    }
}

/// Parses a duration such as `5s`, of at most 24 days. A number alone is in milliseconds.
pub(crate) fn duration(text: &str) -> Option<Duration> {
    let time =
        text.trim().parse().map(Duration::from_millis).or_else(|_| humantime::parse_duration(text));
    time.ok().filter(|time| time.as_millis() <= i32::MAX as u128)
}
