//! The settings of a session that are the engine's, and not DataFusion's.

use std::sync::Arc;

use fragmenta::{Database, Error, Result};

use crate::bridge::blocking;
use crate::output::{Output, optional_texts, texts};
use crate::syntax::{MEMORY_LIMIT, SettingCommand};
use crate::views::{DEFAULT_CLUSTER, Moment, define};

const UNITS: [&str; 5] = ["", "K", "M", "G", "T"];

pub(crate) fn run(database: &mut Database, name: &str, command: SettingCommand) -> Result<Output> {
    *database = match (name, command) {
        (_, SettingCommand::Show) => return show(database, name),
        (MEMORY_LIMIT, SettingCommand::Set(size)) => {
            database.with_memory_limit(bytes_in(&size)?)?
        }
        (MEMORY_LIMIT, SettingCommand::Reset) => {
            database.with_memory_limit(Database::DEFAULT_MEMORY_LIMIT)?
        }
        (_, SettingCommand::Set(value)) => database.with_property(name, Some(&value))?,
        (_, SettingCommand::Reset) => database.with_property(name, None)?,
    };
    Ok(Output::default())
}

pub(crate) async fn cluster(
    own: &mut String,
    moment: Arc<Moment>,
    command: SettingCommand,
) -> Result<Output> {
    *own = match command {
        SettingCommand::Show => return Output::of([("cluster", texts([own]))]),
        SettingCommand::Reset => DEFAULT_CLUSTER.to_owned(),
        SettingCommand::Set(name) => {
            blocking(move || define::cluster_need(&moment, &name).map(|_| name)).await?
        }
    };
    Ok(Output::default())
}

/// A property that the session leaves to each table is NULL.
fn show(database: &Database, name: &str) -> Result<Output> {
    let value = match name {
        MEMORY_LIMIT => Some(size_of(database.memory_limit())),
        _ => database
            .with_property(name, None)
            .map(|_| database.overridden_properties().get(name).cloned())?,
    };
    Output::of([("name", texts([name])), ("value", optional_texts([value]))])
}

/// `256M`, `256MB` and `256 MiB` all count in powers of 1024, as DataFusion's own sizes do.
fn bytes_in(size: &str) -> Result<u64> {
    let (number, unit) = size.split_at(size.find(char::is_alphabetic).unwrap_or(size.len()));
    let unit = unit.trim().to_uppercase();
    let power = UNITS
        .iter()
        .position(|own| ["", "B", "IB"].iter().any(|end| unit == format!("{own}{end}")));
    let bytes = number
        .trim()
        .parse::<f64>()
        .ok()
        .zip(power)
        .map(|(number, power)| number * 1024f64.powi(power as i32));
    bytes.filter(|bytes| *bytes >= 0.0).map(|bytes| bytes as u64).ok_or_else(|| {
        Error::invalid(format!(
            "memory_limit must be a size such as '256MB' or '2GB', not '{size}'"
        ))
    })
}

fn size_of(bytes: u64) -> String {
    match (bytes.trailing_zeros() as usize / 10).min(UNITS.len() - 1) {
        0 => format!("{bytes} B"),
        power => format!("{} {}iB", bytes >> (10 * power), UNITS[power]),
    }
}
