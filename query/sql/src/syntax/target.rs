//! Finds the tables and views that a statement acts on, as opposed to those that it only reads. They decide whether the
//! statement runs on the stored database or on the temporary one.

use datafusion::common::TableReference;
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast::{
    Expr, FromTable, FunctionArg, ObjectName, ObjectNamePart, SetExpr, Statement, TableFactor,
    TableObject, Value,
};
use fragmenta::Entity;

use super::{
    Command, Explained, Parsed, ViewCommand, ident, normalized, split_argument, table_reference,
};

impl Parsed {
    /// Returns the names of the tables and views that the statement creates, changes, drops or describes.
    pub(crate) fn targets(&self) -> Vec<TableReference> {
        match self {
            Self::Ours(Command::Truncate { tables, .. }) => tables.clone(),
            Self::Ours(Command::Several(commands)) => {
                commands.iter().filter_map(target_of).collect()
            }
            Self::Ours(command) => Vec::from_iter(target_of(command)),
            Self::DataFusion(statement) => {
                let names = without_explain(statement).map(targets_of).unwrap_or_default();
                names.into_iter().filter_map(|name| table_reference(name).ok()).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Whether the statement creates a table or changes its rows. This does not cover our own statements.
    pub(crate) fn writes_rows(&self) -> bool {
        matches!(self, Self::DataFusion(statement) if matches!(**statement, DataFusionStatement::Statement(_)))
            && !self.targets().is_empty()
    }

    /// Puts each unqualified name that the statement creates in `namespace`. A temporary object hides a stored one of
    /// its name, but does not keep one from being created.
    pub(crate) fn qualify_new_names(&mut self, namespace: &str) {
        let qualify = |name: &mut TableReference| {
            if name.schema().is_none() {
                *name = TableReference::partial(namespace, name.table());
            }
        };
        match self {
            Self::Ours(Command::View(command)) => match &mut **command {
                ViewCommand::Create(view) | ViewCommand::Explain(Explained::NewView(view)) => {
                    qualify(&mut view.name)
                }
                ViewCommand::Undrop(name, new_name) => {
                    std::iter::once(name).chain(new_name).for_each(qualify)
                }
                _ => {}
            },
            Self::DataFusion(statement) => {
                if let DataFusionStatement::Statement(statement) = &mut **statement {
                    qualify_new_table(statement, namespace);
                }
            }
            _ => {}
        }
    }
}

fn qualify_new_table(statement: &mut Statement, namespace: &str) {
    match statement {
        Statement::CreateTable(table) if table.name.0.len() == 1 => {
            table.name.0.insert(0, ObjectNamePart::Identifier(ident(namespace)))
        }
        Statement::Query(query) => {
            let SetExpr::Select(select) = &mut *query.body else { return };
            for target in select.into.iter_mut().flat_map(|into| &mut into.targets) {
                if let Expr::Identifier(name) = target {
                    *target = Expr::CompoundIdentifier(vec![ident(namespace), name.clone()]);
                }
            }
        }
        _ => {}
    }
}

fn without_explain(statement: &DataFusionStatement) -> Option<&Statement> {
    match statement {
        DataFusionStatement::Statement(inner) => Some(inner),
        DataFusionStatement::Explain(explain) => without_explain(&explain.statement),
        _ => None,
    }
}

fn targets_of(statement: &Statement) -> Vec<ObjectName> {
    let named = |factor: &TableFactor| match factor {
        TableFactor::Table { name, .. } => vec![name.clone()],
        _ => Vec::new(),
    };
    match statement {
        Statement::Insert(insert) if let TableObject::TableName(name) = &insert.table => {
            vec![name.clone()]
        }
        Statement::Update(update) => named(&update.table.relation),
        Statement::Delete(delete) => {
            let (FromTable::WithFromKeyword(from) | FromTable::WithoutKeyword(from)) = &delete.from;
            from.first().map(|table| named(&table.relation)).unwrap_or_default()
        }
        Statement::Merge(merge) => named(&merge.table),
        Statement::CreateTable(table) => vec![table.name.clone()],
        Statement::Query(query) => match &*query.body {
            SetExpr::Insert(change)
            | SetExpr::Update(change)
            | SetExpr::Delete(change)
            | SetExpr::Merge(change) => targets_of(change),
            SetExpr::Select(select) => {
                let targets = select.into.iter().flat_map(|into| &into.targets);
                let name = |target: &Expr| match target {
                    Expr::Identifier(name) => Some(ObjectName::from(vec![name.clone()])),
                    Expr::CompoundIdentifier(parts) => Some(ObjectName::from(parts.clone())),
                    _ => None,
                };
                targets.filter_map(name).collect()
            }
            _ => Vec::new(),
        },
        _ => Vec::new(),
    }
}

fn target_of(command: &Command) -> Option<TableReference> {
    match command {
        Command::ShowCreate(table)
        | Command::Index(table, _)
        | Command::Table(table, _)
        | Command::Column(table, ..)
        | Command::AddColumns { table, .. }
        | Command::AddField { table, .. }
        | Command::AddConstraint(table, _)
        | Command::DropPartitions { table, .. }
        | Command::Alter { table, .. }
        | Command::Rename { from: table, .. }
        | Command::FillColumns { table, .. } => Some(table.clone()),
        Command::Call { arguments, .. } => table_argument(arguments),
        Command::ShowTables { .. }
        | Command::DropAnyIndex { .. }
        | Command::Several(_)
        | Command::Source(_)
        | Command::Truncate { .. } => None,
        Command::View(command) => match &**command {
            ViewCommand::Drop { kind: Entity::Cluster, .. }
            | ViewCommand::CreateCluster { .. }
            | ViewCommand::Show(_) => None,
            ViewCommand::Create(view) | ViewCommand::Explain(Explained::NewView(view)) => {
                Some(view.name.clone())
            }
            ViewCommand::Undrop(name, new_name) => Some(new_name.as_ref().unwrap_or(name).clone()),
            ViewCommand::Refresh(name, _)
            | ViewCommand::Drop { name, .. }
            | ViewCommand::Purge { name, .. }
            | ViewCommand::Explain(
                Explained::NewIndex(name, _)
                | Explained::Refresh(name)
                | Explained::AnalyzedRefresh(name, _),
            ) => Some(name.clone()),
        },
    }
}

/// Returns the table that a procedure or a search is called on, if a string names it.
pub(crate) fn table_argument(arguments: &[FunctionArg]) -> Option<TableReference> {
    let mut arguments = arguments.iter().filter_map(split_argument);
    match arguments.find(|(name, _)| name.is_none_or(|name| normalized(name) == "table"))? {
        (_, Expr::Value(literal)) if let Value::SingleQuotedString(name) = &literal.value => {
            Some(name.as_str().into())
        }
        _ => None,
    }
}
