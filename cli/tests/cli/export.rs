//! What `export` and `COPY` do to the file that they replace.
#![cfg(unix)]

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::sandbox::Sandbox;

const COMMANDS: [&[&str]; 2] =
    [&["export", "db", "t", "out.csv"], &["sql", "db", "-c", "COPY t TO 'out.csv'"]];

fn with_a_table() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.sql("CREATE TABLE t AS SELECT 'secret' AS s").unwrap();
    sandbox
}

#[test]
fn a_replaced_file_keeps_its_permissions_and_its_links() {
    let sandbox = with_a_table();
    symlink("real.csv", sandbox.path("out.csv")).unwrap();
    for (command, mode) in COMMANDS.into_iter().zip([0o600, 0o640]) {
        sandbox.write("real.csv", "old");
        fs::set_permissions(sandbox.path("real.csv"), Permissions::from_mode(mode)).unwrap();
        sandbox.run(command).unwrap();
        assert_eq!(sandbox.read("real.csv"), "s\nsecret\n");
        assert_eq!(sandbox.path("real.csv").metadata().unwrap().permissions().mode() & 0o777, mode);
        assert_eq!(sandbox.list(""), ["db", "out.csv", "real.csv"]);
    }
}

#[test]
fn only_a_regular_file_is_replaced() {
    let sandbox = with_a_table();
    sandbox.write("out.csv/kept", "");
    for command in COMMANDS {
        assert_eq!(
            sandbox.run(command).unwrap_err(),
            "error: out.csv: it exists, and is not a regular file"
        );
    }
}
