//! Checks which kinds of statement are accepted.

use datafusion::sql::sqlparser::ast::*;

use super::{ALLOWED, Verdict, changes, definitions, refuse};

pub(super) fn statement(statement: &Statement) -> Verdict {
    match statement {
        Statement::Insert(statement) => changes::insert(statement),
        Statement::Update(statement) => changes::update(statement),
        Statement::Delete(statement) => changes::delete(statement),
        Statement::Merge(statement) => changes::merge(statement),
        Statement::CreateTable(statement) => definitions::create_table(statement),
        Statement::Query(_)
        | Statement::Set(Set::SingleAssignment {
            scope: None,
            hivevar: false,
            variable: _,
            values: _,
        })
        | Statement::ShowVariable { variable: _ }
        | Statement::ShowFunctions { filter: _ }
        | Statement::ShowColumns {
            extended: _,
            full: _,
            show_options:
                ShowStatementOptions {
                    show_in: _,
                    starts_with: None,
                    limit: None,
                    limit_from: None,
                    filter_position: None,
                },
        }
        | Statement::ExplainTable {
            describe_alias: _,
            hive_format: None,
            has_table_keyword: _,
            table_name: _,
        }
        | Statement::Explain {
            describe_alias: _,
            analyze: false,
            verbose: false,
            query_plan: false,
            estimate: false,
            statement: _,
            format: None,
            options: None,
        } => ALLOWED,
        other => {
            let text = other.to_string();
            refuse(format_args!(
                "the statement {}",
                text.split(' ').take(4).collect::<Vec<&str>>().join(" ")
            ))
        }
    }
}
