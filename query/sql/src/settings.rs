//! `SET`, `RESET` and `SHOW` for the engine's settings. DataFusion handles its own.

use std::sync::Arc;

use datafusion::execution::SessionState;
use fragmenta::{Database, Error, Result};
use fragmenta_memory::{format_size, parse_size};
use fragmenta_provider::bridge::blocking;
use fragmenta_provider::{Settings, configure};
use fragmenta_views::{DEFAULT_CLUSTER, StatementSnapshot};

use crate::output::{Output, optional_texts, texts};
use crate::syntax::{APPROXIMATE_ORDER, MEMORY_LIMIT, SPILL_SETTINGS, SettingCommand};
use crate::views::define;

pub(crate) fn run(database: &mut Database, name: &str, command: SettingCommand) -> Result<Output> {
    let name = if name.strip_prefix("datafusion.runtime.") == Some(MEMORY_LIMIT) {
        MEMORY_LIMIT
    } else {
        name
    };
    if SPILL_SETTINGS.contains(&name) {
        return Err(Error::invalid(format!(
            "{name} is not a setting: every spill goes to one unnamed file in the folder that TMPDIR names"
        )));
    }
    *database = match (name, command) {
        (_, SettingCommand::Show) => return show(database, name),
        (MEMORY_LIMIT, SettingCommand::Set(size)) => {
            database.with_memory_limit(parse_size(&size)?)?
        }
        (MEMORY_LIMIT, SettingCommand::Reset) => {
            database.with_memory_limit(Database::default_memory_limit())?
        }
        (_, SettingCommand::Set(value)) => database.with_property(name, Some(&value))?,
        (_, SettingCommand::Reset) => database.with_property(name, None)?,
    };
    Ok(Output::default())
}

pub(crate) async fn cluster(
    current: &mut String,
    snapshot: Arc<StatementSnapshot>,
    command: SettingCommand,
) -> Result<Output> {
    *current = match command {
        SettingCommand::Show => return Output::of([("cluster", texts([current]))]),
        SettingCommand::Reset => DEFAULT_CLUSTER.to_owned(),
        SettingCommand::Set(name) => {
            blocking(move || define::cluster_dependency(&snapshot, &name).map(|_| name)).await?
        }
    };
    Ok(Output::default())
}

pub(crate) fn approximate_order(
    state: &mut SessionState,
    command: SettingCommand,
) -> Result<Output> {
    let mut settings = Settings::of(state.config_options());
    settings.approximate_order = match command {
        SettingCommand::Show => {
            let value = settings.approximate_order.to_string();
            return Output::of([("name", texts([APPROXIMATE_ORDER])), ("value", texts([value]))]);
        }
        SettingCommand::Reset => false,
        SettingCommand::Set(value) => match value.to_lowercase().as_str() {
            "true" | "on" => true,
            "false" | "off" => false,
            _ => {
                return Err(Error::invalid(format!(
                    "{APPROXIMATE_ORDER} must be true or false, not '{value}'"
                )));
            }
        },
    };
    configure(state, |options| options.extensions.insert(settings));
    Ok(Output::default())
}

/// Shows one setting. The value is NULL for a table property that the session does not override.
fn show(database: &Database, name: &str) -> Result<Output> {
    let value = match name {
        MEMORY_LIMIT => Some(format_size(database.memory_limit())),
        _ => database
            .with_property(name, None)
            .map(|_| database.overridden_properties().get(name).cloned())?,
    };
    Output::of([("name", texts([name])), ("value", optional_texts([value]))])
}
