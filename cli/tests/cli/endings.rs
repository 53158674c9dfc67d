//! A command that cannot continue exits cleanly, and leaves the table intact.

use std::fs::Permissions;
use std::io::Read;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::{Command, Output, Stdio};

use crate::sandbox::{Sandbox, wait_until};

const BINARY: &str = env!("CARGO_BIN_EXE_fragmenta");

/// Returns a sandbox with a table of one row, and a CSV file of many more.
fn prepared() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.sql("CREATE TABLE t AS SELECT 0 AS n").unwrap();
    sandbox.write(
        "a.csv",
        (0..200_000u64).fold("n\n".to_owned(), |text, n| text + &format!("{}\n", n * n)),
    );
    sandbox
}

fn failed_and_whole(sandbox: &Sandbox, output: Output, message: &str) {
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.code() == Some(1) && said.contains(message), "{}: {said}", output.status);
    assert_eq!(sandbox.sql("SELECT * FROM t").unwrap(), r#"{"n":0}"#);
    assert_eq!(sandbox.run(&["verify", "db"]).unwrap(), "t: ok");
}

#[test]
fn when_there_is_no_room() {
    let sandbox = prepared();
    // Past the limit on a file's size, a write fails as it does on a full disk.
    let script = "trap '' XFSZ; ulimit -f 64; exec \"$0\" import db t a.csv";
    let import =
        Command::new("sh").current_dir(sandbox.path("")).args(["-c", script, BINARY]).output();
    failed_and_whole(&sandbox, import.unwrap(), "File too large");
}

#[test]
fn when_the_folder_is_read_only() {
    let sandbox = prepared();
    let chmod = |mode| Command::new("chmod").args(["-R", mode]).arg(sandbox.path("db")).status();
    assert!(chmod("a-w").unwrap().success());
    let mut import = sandbox.command(&["import", "db", "t", "a.csv"]);
    // Root ignores permissions, so run as another user, from a copy of the binary that this user can reach.
    if sandbox.path("db").metadata().unwrap().uid() == 0 {
        let copy = sandbox.path("fragmenta");
        assert!(Command::new("cp").arg(BINARY).arg(&copy).status().unwrap().success());
        std::fs::set_permissions(sandbox.path(""), Permissions::from_mode(0o755)).unwrap();
        import = Command::new(copy);
        import.current_dir(sandbox.path("")).args(["import", "db", "t", "a.csv"]).uid(65534);
    }
    failed_and_whole(&sandbox, import.output().unwrap(), "Permission denied");
    assert!(chmod("u+w").unwrap().success());
}

#[test]
fn when_the_reader_closes_the_pipe() {
    let sandbox = prepared();
    let mut query =
        sandbox.command(&["sql", "db", "-c", "SELECT * FROM range(100000000)", "--format", "csv"]);
    let mut query = query.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    query.stdout.take().unwrap().read_exact(&mut [0; 1]).unwrap();
    let output = query.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(1), Vec::new()));
}

#[test]
fn at_ctrl_c() {
    let sandbox = prepared();
    let mut import = sandbox.command(&["import", "db", "t", "a.csv", "--rows-per-fragment", "10"]);
    let mut import = import.stderr(Stdio::piped()).spawn().unwrap();
    let data =
        sandbox.path("db/tables").read_dir().unwrap().next().unwrap().unwrap().path().join("data");
    wait_until("the import writes files", || {
        data.read_dir().unwrap().count() >= 3 || import.try_wait().unwrap().is_some()
    });
    assert!(
        Command::new("kill").args(["-INT", &import.id().to_string()]).status().unwrap().success()
    );
    failed_and_whole(&sandbox, import.wait_with_output().unwrap(), "cancelled");
}
