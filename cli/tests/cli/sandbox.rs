//! A temporary folder to run the command in.

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use fragmenta::Database;
use tempfile::TempDir;

pub(crate) struct Sandbox(TempDir);

impl Sandbox {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// Returns the sorted names in a folder.
    pub(crate) fn list(&self, folder: &str) -> Vec<String> {
        let entries = self.path(folder).read_dir().unwrap();
        let mut names =
            Vec::from_iter(entries.map(|entry| entry.unwrap().file_name().display().to_string()));
        names.sort();
        names
    }

    /// Runs a command that must succeed, and returns its standard error.
    pub(crate) fn remarks(&self, arguments: &[&str]) -> String {
        let output = self.command(arguments).output().unwrap();
        let remarks = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{remarks}");
        remarks
    }

    /// Returns the rows of a query, as CSV with no header.
    pub(crate) fn rows(&self, sql: &str) -> String {
        let csv = self.run(&["sql", "db", "-c", sql, "--format", "csv", "--escape-formulas=false"]);
        csv.unwrap().split_once('\n').map_or("", |(_, rows)| rows).to_owned()
    }

    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_fragmenta"));
        command.current_dir(&self.0).args(arguments);
        command
    }

    /// Runs a command. Returns its standard output if it exits with 0, or its standard error if it exits with 1.
    pub(crate) fn run(&self, arguments: &[&str]) -> Result<String, String> {
        let output = self.command(arguments).output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim_end().to_owned();
        match output.status.code() {
            Some(0) => Ok(text(&output.stdout)),
            Some(1) => Err(text(&output.stderr)),
            _ => panic!("{arguments:?} ended with {}: {}", output.status, text(&output.stderr)),
        }
    }

    /// Runs statements on the database `db`, and returns JSON Lines.
    pub(crate) fn sql(&self, sql: &str) -> Result<String, String> {
        self.run(&["sql", "db", "-c", sql, "--format", "jsonl"])
    }
}

/// Polls until `condition` holds. Panics after a minute.
pub(crate) fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Imports `content` into a new table, and returns its types and rows. Flags may follow the name in `file`.
pub(crate) fn imported(file: &str, content: impl AsRef<[u8]>) -> Result<(String, String), String> {
    let (sandbox, arguments) = (Sandbox::new(), Vec::from_iter(file.split(' ')));
    sandbox.write(arguments[0], content);
    sandbox.run(&[&["import", "db", "t"], &arguments[..]].concat())?;
    let table = Database::open(sandbox.path("db")).unwrap().table("t").unwrap().snapshot().unwrap();
    let types: Vec<String> =
        table.schema().fields().iter().map(|field| field.data_type().to_string()).collect();
    Ok((types.join(" "), sandbox.sql("SELECT * FROM t LIMIT 100")?))
}
