//! Changes a connection's settings, and tells its session and its client.

use std::sync::Arc;

use datafusion::arrow::array::StringArray;
use fragmenta_postgres::error::{Failure, Result};
use fragmenta_sql::{Parameters, Role};

use super::Connection;
use super::transaction::SavedSettings;
use crate::settings::{self, Settings};

/// Replaces the parameter `options`, which has the form `-c name=value …`, with the settings in it.
pub(super) fn with_options(mut settings: Vec<(String, String)>) -> Result<Vec<(String, String)>> {
    let options = Vec::from_iter(settings.extract_if(.., |(name, _)| name == "options"));
    for (_, options) in options {
        for option in options.replace("\\ ", "\0").split_whitespace().filter(|word| *word != "-c") {
            let setting = option.trim_start_matches("-c").trim_start_matches("--").split_once('=');
            let (name, value) = setting
                .ok_or_else(|| Failure::protocol(format!("'{option}' is not -c name=value")))?;
            settings.push((name.to_owned(), value.replace('\0', " ")));
        }
    }
    Ok(settings)
}

impl Connection<'_> {
    /// Returns the connection to the state that it had after the login.
    pub(super) fn reset(&mut self) -> Result<()> {
        self.statements.clear();
        self.portals.clear();
        (self.session, self.settings) = (self.shared.template.connect(self.role), Settings::new()?);
        self.settings.reported().for_each(|(name, value)| self.wire.out.setting(name, value));
        self.wire.out.setting("is_superuser", if self.role == Role::Admin { "on" } else { "off" });
        self.wire.out.setting("session_authorization", &self.user);
        for (name, value) in self.startup_parameters.clone() {
            match settings::known(&name) {
                Some(name) => self.set(name, &value)?,
                None => self.set_in_session(&name, &value)?,
            }
        }
        self.initial_settings = self.settings.clone();
        self.saved_settings = SavedSettings::default();
        Ok(())
    }

    /// Changes one of the server's settings. A rollback undoes the change.
    pub(super) fn set(&mut self, name: &'static str, value: &str) -> Result<()> {
        let mut settings = self.settings.clone();
        settings.set(name, value)?;
        let old = self.replace_settings(settings)?;
        self.saved_settings.before_transaction.get_or_insert(old);
        Ok(())
    }

    /// Applies `new`, and returns the previous settings.
    pub(super) fn replace_settings(&mut self, new: Settings) -> Result<Settings> {
        if new.zone.name != self.settings.zone.name {
            self.set_in_session("timezone", &new.zone.name)?;
        }
        let namespace = new.get(settings::SEARCH_PATH);
        if namespace != self.settings.get(settings::SEARCH_PATH)
            && namespace != self.session.namespace()
        {
            self.session.sql(&format!("USE \"{}\"", namespace.replace('"', "\"\"")))?;
        }
        for (name, value) in
            new.reported().filter(|(name, value)| *value != self.settings.get(name))
        {
            self.wire.out.setting(name, value);
        }
        Ok(std::mem::replace(&mut self.settings, new))
    }

    fn set_in_session(&mut self, name: &str, value: &str) -> Result<()> {
        if !name.chars().all(|letter| letter.is_ascii_alphanumeric() || "_.-".contains(letter)) {
            return Err(Failure::new("42704", format!("there is no setting '{name}'")));
        }
        let value = Parameters::positional(vec![Arc::new(StringArray::from(vec![value]))]);
        self.session.sql_with(&format!("SET {name} = $1"), &value)?;
        Ok(())
    }
}
