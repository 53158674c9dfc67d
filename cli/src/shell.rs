//! The interactive shell.

use std::collections::BTreeSet;
use std::io;

use fragmenta_sql::{BlockingSession, Script};
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{CompletionType, Config, Context, Editor, Helper};

use crate::client::Client;
use crate::error::{Failure, Result};
use crate::script;
use crate::terminal::{eprint_line, report};

const HISTORY_FILE: &str = ".fragmenta_history";

const KEYWORDS: &str = "ALTER ANALYZE AND AS BETWEEN BY CALL COLUMN COLUMNS CREATE DELETE DESCRIBE DISTINCT DROP EXISTS EXPLAIN FROM GROUP HAVING INDEX \
    INDEXES INSERT INTO JOIN LIKE LIMIT MATCHED MERGE NOT NULL OPTIMIZE ORDER OVERWRITE PARTITIONED REFRESH RENAME RESTORE \
    SELECT SET SHOW TABLE TABLES TAG UPDATE USING VACUUM VALUES VERSION WHERE WITH \
    BEGIN COMMIT DEALLOCATE EXECUTE NAMESPACE NAMESPACES PREPARE RELEASE ROLLBACK SAVEPOINT SERIALIZABLE TEMPORARY USE \
    bitmap bloomfilter btree fm fts ivf_flat ivf_rq ivf_sq label_list ngram rtree zonemap";

pub(crate) fn run(client: &mut Client<'_>) -> Result<()> {
    let failed = |error: ReadlineError| Failure::io("the terminal")(io::Error::other(error));
    let config =
        Config::builder().auto_add_history(true).completion_type(CompletionType::List).build();
    let mut editor: Editor<Words, FileHistory> = Editor::with_config(config).map_err(failed)?;
    // Errors from the history file are ignored, so the shell works with a read-only home folder.
    let history = std::env::home_dir().map(|home| home.join(HISTORY_FILE));
    let _ = history.as_ref().map(|path| editor.load_history(path));

    eprint_line(
        "End each statement with ';'. Tab completes, Ctrl-C cancels, Ctrl-D leaves, and .help lists the commands.",
    );
    loop {
        // Listing the tables would add to what a serializable transaction has read.
        if !client.session.is_in_transaction() {
            editor.set_helper(Some(Words::of(&client.session)));
        }
        let text = match editor.readline(prompt(&client.session)) {
            Ok(text) if is_exit(&text) => return Ok(()),
            Ok(text) => text,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(failed(error)),
        };
        let _ = history.as_ref().map(|path| editor.append_history(path));
        match script::run(client, &text) {
            Ok(flow) if flow.is_break() => return Ok(()),
            Ok(_) => {}
            Err(failure) => report(&failure),
        }
    }
}

/// Marks an open transaction with `*` and a failed one with `!`, as psql does.
fn prompt(session: &BlockingSession) -> &'static str {
    match (session.is_in_transaction(), session.has_failed_transaction()) {
        (_, true) => "fragmenta!> ",
        (true, _) => "fragmenta*> ",
        _ => "fragmenta> ",
    }
}

fn is_exit(text: &str) -> bool {
    matches!(text.trim().trim_end_matches(';').to_lowercase().as_str(), "exit" | "quit" | "\\q")
}

/// The words that Tab can complete: keywords, functions, and the database's tables, columns and indexes.
struct Words(BTreeSet<String>);

impl Words {
    fn of(session: &BlockingSession) -> Self {
        let mut words: BTreeSet<String> = KEYWORDS
            .split_whitespace()
            .map(str::to_owned)
            .chain(session.function_names())
            .collect();
        let database = session.database();
        for name in database.table_names().unwrap_or_default() {
            words.extend([name.namespace(), name.table()].map(str::to_owned));
            if let Ok(snapshot) = database.table(name).and_then(|table| table.snapshot()) {
                words.extend(snapshot.schema().fields().iter().map(|field| field.name().clone()));
                words.extend(snapshot.indexes().into_iter().map(|index| index.name));
            }
        }
        Self(words)
    }
}

impl Completer for Words {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _context: &Context<'_>,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let start =
            line[..cursor].trim_end_matches(|c: char| c.is_alphanumeric() || c == '_').len();
        let typed = line[start..cursor].to_lowercase();
        Ok((
            start,
            self.0
                .iter()
                .filter(|word| !typed.is_empty() && word.to_lowercase().starts_with(&typed))
                .cloned()
                .collect(),
        ))
    }
}

impl Validator for Words {
    fn validate(&self, context: &mut ValidationContext<'_>) -> rustyline::Result<ValidationResult> {
        let text = context.input();
        let is_complete =
            is_exit(text) || script::is_command(text) || Script::new(text).is_complete();
        Ok(if is_complete { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}

impl Hinter for Words {
    type Hint = String;
}

impl Highlighter for Words {}

impl Helper for Words {}
