//! Fuzzes the text that users type: SQL statements and full-text queries.

use std::sync::LazyLock;

use fragmenta::{Error, Result, Snapshot, TextQuery};
use fragmenta_sql::{Script, Session, Statement};
use tokio::runtime::{Builder, Runtime};

use crate::{STACK_BYTES, sample};

fn lines(text: &str) -> Vec<Vec<u8>> {
    text.lines().map(Vec::from).collect()
}

pub(crate) fn statements() -> Vec<Vec<u8>> {
    lines(include_str!("../seeds/statements.sql"))
}

pub(crate) fn queries() -> Vec<Vec<u8>> {
    lines(include_str!("../seeds/queries.jsonl"))
}

pub(crate) fn try_statements(input: &[u8]) -> Result<()> {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        let runtime = Builder::new_current_thread().thread_stack_size(STACK_BYTES).build();
        runtime.expect("a runtime can be started")
    });
    let text = str::from_utf8(input).map_err(Error::invalid)?;
    let statements = Script::new(text).collect::<Result<Vec<Statement>>>()?;
    let mut session = Session::new(sample::open(sample::copy(|_| true)?));
    RUNTIME.block_on(async {
        for statement in statements {
            session.execute(statement).await?.collect().await?;
        }
        Ok(())
    })
}

pub(crate) fn try_query(input: &[u8]) -> Result<()> {
    static ITEMS: LazyLock<Snapshot> = LazyLock::new(|| {
        let items = sample::copy(|_| true).and_then(|store| sample::open(store).snapshot("items"));
        items.expect("the fixture is intact")
    });
    let query = TextQuery::parse("body", str::from_utf8(input).map_err(Error::invalid)?)?;
    ITEMS.search(query, 5).select(["id", "_score"]).collect().map(drop)
}
