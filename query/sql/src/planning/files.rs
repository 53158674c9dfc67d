//! Binds `read_parquet`, `read_csv` and `read_json`. Binding blocks.
//!
//! The files are imported into a table of the statement's own, so a query reads them exactly as `import` does.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::prelude::SessionContext;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, FunctionArg, FunctionArgExpr, FunctionArgOperator,
};
use fragmenta::{Error, Result, TableName, Warning};
use fragmenta_io::{Format, ImportOptions, Input, Remark, import, matching_paths};
use fragmenta_provider::Provider;

use super::Arguments;
use crate::resolver::Resolver;
use crate::syntax::{Role, ident, normalized, split_argument};
use crate::temporary::scratch_database;

/// Returns the format that `function` reads, or `None` if it reads no files.
pub(super) fn format_of(function: &str) -> Option<Format> {
    match function {
        "read_parquet" => Some(Format::Parquet),
        "read_csv" => Some(Format::Csv),
        "read_json" => Some(Format::JsonLines),
        _ => None,
    }
}

pub(super) fn bind(
    resolver: &Resolver,
    context: &SessionContext,
    function: &str,
    arguments: &[FunctionArg],
) -> Result<Arc<dyn TableProvider>> {
    match resolver.client().map(|client| client.role) {
        Some(Role::Admin) => {}
        Some(_) => {
            return Err(Error::Forbidden { message: format!("{function} needs the role admin") });
        }
        None => {
            return Err(Error::invalid(format!(
                "a view cannot call {function}, since a file has no versions; import the files into a table"
            )));
        }
    }
    let names = Vec::from_iter(
        ["path"].into_iter().chain(ImportOptions::NAMES).filter(|name| *name != "format"),
    );
    let arguments = Vec::from_iter(arguments.iter().map(from_duckdb));
    let call =
        Arguments::of_call(context, function, &[&names[..], &["header"]].concat(), &arguments)?;
    let mut paths = Vec::new();
    for pattern in call.required("path", Arguments::texts)? {
        paths.extend(matching_paths(&pattern)?);
    }
    // `read_csv` also reads the files that are named as TSV.
    let is_tsv = function == "read_csv"
        && paths.iter().all(|path| Format::of_name(path) == Some(Format::Tsv));
    let mut options = ImportOptions {
        format: if is_tsv { Some(Format::Tsv) } else { format_of(function) },
        ..ImportOptions::default()
    };
    for name in &names[1..] {
        call.texts(name)?.iter().flatten().try_for_each(|value| options.set(name, value))?;
    }
    match call.flag("header")? {
        Some(true) => _ = options.csv.header_line.get_or_insert(1),
        Some(false) if options.csv.columns.is_empty() => {
            return Err(Error::invalid(
                "header = false needs the names of the columns, as in names = ['id', 'city']",
            ));
        }
        _ => {}
    }
    let scratch = scratch_database().with_settings_of(&resolver.snapshot().database);
    let table = TableName::parse(function)?;
    for remark in
        import(&scratch, &table, paths.into_iter().map(Input::Path), &options, |_| {})?.remarks
    {
        if let Remark::Warning(problem) = remark {
            resolver.warn(&[Warning::OddFile(problem)]);
        }
    }
    Ok(Arc::new(Provider::new(scratch.snapshot(table)?).fixed(true)))
}

/// Translates DuckDB's spelling of an option: `name = value` for `name => value`, and its names for our options.
fn from_duckdb(argument: &FunctionArg) -> FunctionArg {
    let (name, value) = match split_argument(argument) {
        Some((Some(name), value)) => (name, value),
        Some((None, Expr::BinaryOp { left, op: BinaryOperator::Eq, right }))
            if let Expr::Identifier(name) = &**left =>
        {
            (name, &**right)
        }
        _ => return argument.clone(),
    };
    let name = match normalized(name).as_str() {
        "delim" | "sep" => ident("delimiter"),
        "names" => ident("columns"),
        "nullstr" => ident("nulls"),
        _ => name.clone(),
    };
    FunctionArg::Named {
        name,
        arg: FunctionArgExpr::Expr(value.clone()),
        operator: FunctionArgOperator::RightArrow,
    }
}
