//! `SET`, `RESET` and `SHOW` for our settings, and undoing a change to any setting. DataFusion runs the statements on
//! its own settings.

use std::sync::Arc;

use fragmenta::{Database, Error, Result};
use fragmenta_memory::{format_size, parse_size};
use fragmenta_provider::bridge::blocking;
use fragmenta_provider::{Settings, configure};
use fragmenta_views::{DEFAULT_CLUSTER, StatementSnapshot};

use super::{Connection, Session};
use crate::output::{Output, optional_texts, texts};
use crate::syntax::{
    APPROXIMATE_ORDER, CLUSTER, MEMORY_LIMIT, Role, SPILL_SETTINGS, SettingCommand, VIEW_FRESHNESS,
};
use crate::transaction::SavedSettings;
use crate::views::define;

impl Session {
    /// Returns the namespace of the tables whose names have none.
    pub fn namespace(&self) -> String {
        self.current_planner().state.config_options().catalog.default_schema.clone()
    }

    pub(super) async fn run_setting(
        &mut self,
        name: &str,
        command: SettingCommand,
    ) -> Result<Output> {
        match name {
            CLUSTER => self.cluster(command).await,
            VIEW_FRESHNESS => self.view_freshness(command),
            APPROXIMATE_ORDER => self.approximate_order(command),
            _ if name.strip_prefix("datafusion.runtime.").unwrap_or(name) == MEMORY_LIMIT => {
                self.memory_limit(command).await
            }
            _ if SPILL_SETTINGS.contains(&name) => Err(Error::invalid(format!(
                "{name} is not a setting: every spill goes to one unnamed file in the folder that TMPDIR names"
            ))),
            _ => self.table_property(name, command),
        }
    }

    pub(super) fn save_settings(&self) -> SavedSettings {
        let Connection { database, cluster, reads_current_views, .. } = &self.connection;
        SavedSettings {
            options: self.current_planner().state.config_options().clone(),
            memory_limit: database.memory_limit(),
            properties: database.overridden_properties().clone(),
            cluster: cluster.clone(),
            reads_current_views: *reads_current_views,
        }
    }

    /// Undoes each `SET`, `RESET` and `USE` since `saved`. The handle keeps its monitor and its functions.
    pub(super) async fn restore_settings(&mut self, saved: &SavedSettings) -> Result<()> {
        let current = self.save_settings();
        // Changing the options discards the kept plans.
        if !Arc::ptr_eq(&current.options, &saved.options) {
            let state = self.context().state_ref();
            configure(&mut state.write(), |options| options.clone_from(&saved.options));
        }
        let connection = &mut self.connection;
        connection.cluster.clone_from(&saved.cluster);
        connection.reads_current_views = saved.reads_current_views;
        for name in current.properties.keys().chain(saved.properties.keys()) {
            let value = saved.properties.get(name).map(String::as_str);
            connection.database = connection.database.with_property(name, value)?;
        }
        if current.memory_limit != saved.memory_limit {
            self.set_memory_limit(saved.memory_limit).await?;
        }
        Ok(())
    }

    async fn memory_limit(&mut self, command: SettingCommand) -> Result<Output> {
        let bytes = match command {
            SettingCommand::Show => {
                return show(
                    MEMORY_LIMIT,
                    Some(&format_size(self.connection.database.memory_limit())),
                );
            }
            SettingCommand::Reset => Database::default_memory_limit(),
            SettingCommand::Set(size) => parse_size(&size)?,
        };
        self.set_memory_limit(bytes).await.map(|()| Output::default())
    }

    /// Sets the limit, and counts the session's arrangements against it.
    async fn set_memory_limit(&mut self, bytes: u64) -> Result<()> {
        self.connection.database = self.connection.database.with_memory_limit(bytes)?;
        let Connection { database, cache, temporary, transaction, .. } = self.connection.clone();
        blocking(move || {
            let private = transaction.and_then(|open| open.started()).map(|(_, cache)| cache);
            for cache in [cache, temporary.cache.clone()].into_iter().chain(private) {
                cache.count_under(database.memory());
            }
            Ok(())
        })
        .await
    }

    /// Overrides a property of every table for this session. `SHOW` gives NULL if it is not overridden.
    fn table_property(&mut self, name: &str, command: SettingCommand) -> Result<Output> {
        let database = &mut self.connection.database;
        *database = match command {
            SettingCommand::Show => {
                // This fails for a property that a session cannot override.
                database.with_property(name, None)?;
                return show(name, database.overridden_properties().get(name).map(String::as_str));
            }
            SettingCommand::Reset => database.with_property(name, None)?,
            SettingCommand::Set(value) => database.with_property(name, Some(&value))?,
        };
        Ok(Output::default())
    }

    async fn cluster(&mut self, command: SettingCommand) -> Result<Output> {
        self.connection.cluster = match command {
            SettingCommand::Show => {
                return Output::of([(CLUSTER, texts([&self.connection.cluster]))]);
            }
            SettingCommand::Reset => DEFAULT_CLUSTER.to_owned(),
            SettingCommand::Set(name) => {
                let (database, cache) = self.connection.stored().await?;
                let snapshot = StatementSnapshot::new(database, cache);
                blocking(move || define::cluster_dependency(&snapshot, &name).map(|_| name)).await?
            }
        };
        Ok(Output::default())
    }

    fn approximate_order(&self, command: SettingCommand) -> Result<Output> {
        let state = self.context().state_ref();
        let mut settings = Settings::of(state.read().config_options());
        settings.approximate_order = match command {
            SettingCommand::Show => {
                return show(APPROXIMATE_ORDER, Some(&settings.approximate_order.to_string()));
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
        configure(&mut state.write(), |options| options.extensions.insert(settings));
        Ok(Output::default())
    }

    fn view_freshness(&mut self, command: SettingCommand) -> Result<Output> {
        let (current, default) =
            (&mut self.connection.reads_current_views, self.connection.shared.keeps_views);
        *current = match command {
            SettingCommand::Show => {
                return show(VIEW_FRESHNESS, Some(if *current { "current" } else { "stored" }));
            }
            SettingCommand::Reset => default,
            SettingCommand::Set(value) if value.eq_ignore_ascii_case("current") => {
                if !default && self.connection.role == Role::Reader {
                    let message =
                        "a refresh is a write, and this server does not refresh views".to_owned();
                    return Err(Error::Forbidden { message });
                }
                true
            }
            SettingCommand::Set(value) if value.eq_ignore_ascii_case("stored") => false,
            SettingCommand::Set(value) => {
                return Err(Error::invalid(format!(
                    "{VIEW_FRESHNESS} must be 'current' or 'stored', not '{value}'"
                )));
            }
        };
        Ok(Output::default())
    }
}

fn show(name: &str, value: Option<&str>) -> Result<Output> {
    Output::of([("name", texts([name])), ("value", optional_texts([value]))])
}
