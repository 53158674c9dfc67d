//! The file of users. Each line has a name, a role and a SCRAM verifier, separated by spaces.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use fragmenta::store::StoreError;
use fragmenta::{Error, Result};
use fragmenta_sql::Role;
use tempfile::NamedTempFile;

use crate::scram::Verifier;

/// Who may log in, and with which role. No password can be read back from it.
#[derive(Clone, Default)]
pub struct Users(BTreeMap<String, (Role, Verifier)>);

pub(crate) fn io_error(path: &Path) -> impl Fn(io::Error) -> Error {
    move |source| StoreError::Io { path: path.display().to_string(), source }.into()
}

impl Users {
    /// Reads a file that [`save`](Self::save) wrote.
    pub fn load(path: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(path).map_err(io_error(path))?;
        let user = |line: &str| match Vec::from_iter(line.split_whitespace())[..] {
            [name, role, verifier] => {
                Some((name.to_owned(), (Role::named(role)?, Verifier::parse(verifier)?)))
            }
            _ => None,
        };
        let lines = text
            .trim_start_matches('\u{FEFF}')
            .lines()
            .zip(1..)
            .filter(|(line, _)| !line.trim().is_empty());
        let users = lines.map(|(line, number)| {
            user(line).ok_or_else(|| {
                Error::invalid(format!("line {number} of {} is not a user", path.display()))
            })
        });
        users.collect::<Result<_>>().map(Self)
    }

    /// Replaces the file in one step. Only its owner can read it.
    pub fn save(&self, path: &Path) -> Result<()> {
        let write = || {
            let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
            let mut file = NamedTempFile::new_in(folder.unwrap_or(Path::new(".")))?;
            for (name, (role, verifier)) in &self.0 {
                writeln!(file, "{name} {} {verifier}", role.name())?;
            }
            file.as_file().sync_all()?;
            file.persist(path).map(drop).map_err(|failure| failure.error)
        };
        write().map_err(io_error(path))
    }

    /// Adds a user, or gives one that exists this role and password.
    pub fn add(&mut self, name: &str, role: Role, password: &str) -> Result<()> {
        if name.is_empty()
            || name.contains(|letter: char| letter.is_whitespace() || letter.is_control())
        {
            return Err(Error::invalid("a user's name must not be empty, or have a space in it"));
        } else if password.is_empty() {
            return Err(Error::invalid("a password must not be empty"));
        }
        self.0.insert(name.to_owned(), (role, Verifier::new(password)));
        Ok(())
    }

    /// Removes a user. Fails if there is none of that name.
    pub fn remove(&mut self, name: &str) -> Result<()> {
        self.0
            .remove(name)
            .map(drop)
            .ok_or_else(|| Error::invalid(format!("user '{name}' does not exist")))
    }

    /// Returns each user's name and role, in order of name.
    pub fn roles(&self) -> impl Iterator<Item = (&str, Role)> {
        self.0.iter().map(|(name, (role, _))| (name.as_str(), *role))
    }

    pub(crate) fn find(&self, name: &str) -> Option<(Role, Verifier)> {
        self.0.get(name).cloned()
    }
}
