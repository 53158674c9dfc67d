//! Every request that Java can make. In JSON, a request is an object whose only key is the name of its kind.

use std::sync::Arc;

use fragmenta::store::location::Options;
use fragmenta::{Result, Snapshot, TableName};
use fragmenta_sql::HostedStatement;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::call::Port;
use crate::handles::Handle;
use crate::session::Session;
use crate::{changes, dataset, scan, session, tables};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Request {
    ParseName(String),
    SplitStatement(String),

    CredentialNames(Options),
    Open(session::Open),
    Fork(session::Fork),
    CommitTransaction(Handle<Session>),
    RollBack(Handle<Session>),
    Sql(session::Statements),
    RunTask(session::RunTask),

    CreateTable(tables::Create),
    AlterColumn(tables::AlterColumn),
    Draft(tables::Draft),
    Replace(tables::Replace),

    Dataset(dataset::Open),
    Latest(Handle<Snapshot>),
    Fragments(dataset::Fragments),
    Defaults(Handle<Snapshot>),
    Scan(scan::Scan),
    Search(scan::Search),

    Stage(changes::Stage),
    Prepare(changes::Prepare),
    Commit(changes::Commit),
    Delete(changes::Delete),
}

/// Carries out `request`, and sends its reply.
pub(crate) fn answer(request: Request, port: &Arc<Port>) -> Result<()> {
    let reply = match request {
        // These may send rows after their reply.
        Request::Sql(request) => return request.run(port),
        Request::Scan(request) => return request.run(port),
        Request::Defaults(dataset) => return dataset::send_defaults(&dataset, port),

        Request::ParseName(text) => dataset::name(&TableName::parse(&text)?),
        Request::SplitStatement(text) => HostedStatement::split(&text).map_or(Value::Null, parts),
        Request::CredentialNames(options) => session::credential_names(&options),
        Request::Open(request) => request.run()?,
        Request::Fork(request) => request.run()?,
        Request::CommitTransaction(session) => session.commit(port)?,
        Request::RollBack(session) => session.roll_back()?,
        Request::RunTask(request) => request.run(port)?,
        Request::CreateTable(request) => request.run(port)?,
        Request::AlterColumn(request) => request.run(port)?,
        Request::Draft(request) => request.run(port)?,
        Request::Replace(request) => request.run(port)?,
        Request::Dataset(request) => request.run()?,
        Request::Latest(dataset) => dataset::open(dataset.table().snapshot()?)?,
        Request::Fragments(request) => request.run()?,
        Request::Search(request) => request.run(port)?,
        Request::Stage(request) => request.run(port)?,
        Request::Prepare(request) => request.run(port)?,
        Request::Commit(request) => request.run(port)?,
        Request::Delete(request) => request.run(port)?,
    };
    port.reply(reply)
}

fn parts(statement: HostedStatement) -> Value {
    let source = statement.source.map(|source| {
        json!({ "areNew": source.are_new, "columns": source.columns, "relation": source.relation })
    });
    json!({ "before": statement.before, "table": statement.table, "after": statement.after, "source": source })
}
