//! Turns a statement into a query that is only planned, to learn the types of the statement's parameters or columns.

use std::ops::ControlFlow;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::TableReference;
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast::{
    Assignment, AssignmentTarget, Expr, FromTable, FunctionArg, FunctionArgExpr, Insert,
    LimitClause, MergeAction, MergeInsertExpr, MergeInsertKind, MergeUpdateExpr, MergeUpdateKind,
    ObjectName, OnConflictAction, OnInsert, OutputClause, Query, SelectItem, SetExpr, Statement,
    TableAlias, TableFactor, TableObject, TableWithJoins, UpdateTableFromKind, Value, VisitorMut,
    visit_expressions,
};
use fragmenta::{Error, TableName};

use super::{
    Parsed, ident, normalized, relation, search_parameters, select_items, statement, visit,
};

/// A column that a statement writes.
pub(crate) enum Target {
    Name(String),
    /// Among the columns that are not computed.
    Position(usize),
}

pub(crate) struct Probe {
    pub(crate) query: DataFusionStatement,
    /// The table that the statement changes.
    pub(crate) table: Option<ObjectName>,
    /// The placeholders that are whole values of its columns.
    pub(crate) assigned: Vec<(String, Target)>,
    /// The placeholders whose place in the syntax decides their type.
    pub(crate) known: Vec<(String, DataType)>,
    /// The placeholders that are lists of what the query compares them with.
    pub(crate) lists: Vec<String>,
}

/// The parts of an `INSERT`, `UPDATE`, `DELETE` or `MERGE`.
#[derive(Default)]
struct Change {
    /// The changed table comes first.
    tables: Vec<TableWithJoins>,
    values: Vec<(Target, Expr)>,
    /// The expressions that are not values of a column.
    others: Vec<Expr>,
    returning: Vec<SelectItem>,
}

impl Probe {
    /// Returns `None` for a statement that is neither a query nor a change.
    pub(crate) fn for_parameters(parsed: Parsed) -> Option<Self> {
        let Parsed::DataFusion(mut query) = parsed else { return None };
        while let DataFusionStatement::Explain(explain) = *query {
            query = explain.statement;
        }
        let (mut table, mut assigned) = (None, Vec::new());
        if !is_query(&query) {
            let Change { tables, values, mut others, returning } = Change::of(*query)?;
            if let TableFactor::Table { name, .. } = &tables.first()?.relation {
                table = Some(name.clone());
            }
            for (target, value) in values {
                match placeholder(&value) {
                    Some(name) => assigned.push((name, target)),
                    None => others.push(value),
                }
            }
            let others = others.into_iter().filter(has_placeholder).enumerate();
            let items = others.map(|(number, expr)| SelectItem::ExprWithAlias {
                expr,
                alias: ident(&format!("${number}")),
            });
            *query = select_items(items.chain(returning).collect(), tables, None);
        }
        let mut simplify = Simplify::default();
        visit(&mut query, &mut simplify).ok()?;
        Some(Self { query: *query, table, assigned, known: simplify.known, lists: simplify.lists })
    }

    /// Returns a query with the columns of a query, or of a change's `RETURNING`.
    pub(crate) fn for_columns(parsed: Parsed) -> Option<DataFusionStatement> {
        let Parsed::DataFusion(mut query) = parsed else { return None };
        if !is_query(&query) {
            let Change { tables, returning, .. } = Change::of(*query)?;
            *query = select_items(returning, tables, None);
        }
        visit(&mut query, &mut Simplify::default()).ok().map(|()| *query)
    }
}

fn is_query(statement: &DataFusionStatement) -> bool {
    matches!(statement, DataFusionStatement::Statement(inner) if matches!(**inner, Statement::Query(_)))
}

fn placeholder(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Value(value) if let Value::Placeholder(name) = &value.value => Some(name.clone()),
        Expr::Nested(inner) => placeholder(inner),
        _ => None,
    }
}

fn has_placeholder(expr: &Expr) -> bool {
    visit_expressions(expr, |part| {
        placeholder(part).map_or(ControlFlow::Continue(()), ControlFlow::Break)
    })
    .is_break()
}

fn named(column: &ObjectName) -> Option<Target> {
    Some(Target::Name(normalized(column.0.last()?.as_ident()?)))
}

impl Change {
    fn of(statement: DataFusionStatement) -> Option<Self> {
        let DataFusionStatement::Statement(statement) = statement else { return None };
        let mut change = Self::default();
        let alone = |relation| TableWithJoins { relation, joins: Vec::new() };
        match *statement {
            Statement::Insert(insert) => change.add_insert(insert)?,
            Statement::Update(update) => {
                change.tables.push(update.table);
                if let Some(
                    UpdateTableFromKind::BeforeSet(from) | UpdateTableFromKind::AfterSet(from),
                ) = update.from
                {
                    change.tables.extend(from);
                }
                change.add_assignments(update.assignments);
                change.others.extend(update.selection);
                change.returning = update.returning.unwrap_or_default();
            }
            Statement::Delete(delete) => {
                let (FromTable::WithFromKeyword(from) | FromTable::WithoutKeyword(from)) =
                    delete.from;
                change.tables.extend(from.into_iter().chain(delete.using.into_iter().flatten()));
                change.others.extend(delete.selection);
                change.returning = delete.returning.unwrap_or_default();
            }
            Statement::Merge(merge) => {
                change.tables = vec![alone(merge.table), alone(merge.source)];
                change.others.push(*merge.on);
                for clause in merge.clauses {
                    change.others.extend(clause.predicate);
                    match clause.action {
                        MergeAction::Update(MergeUpdateExpr {
                            kind: MergeUpdateKind::Set(assignments),
                            ..
                        }) => change.add_assignments(assignments),
                        MergeAction::Insert(MergeInsertExpr {
                            kind: MergeInsertKind::Values(values),
                            columns,
                            ..
                        }) => values
                            .rows
                            .into_iter()
                            .for_each(|row| change.add_row(&columns, row.content)),
                        _ => {}
                    }
                }
                if let Some(OutputClause::Returning { select_items, .. }) = merge.output {
                    change.returning = select_items;
                }
            }
            _ => return None,
        }
        Some(change)
    }

    fn add_insert(&mut self, insert: Insert) -> Option<()> {
        let TableObject::TableName(written) = insert.table else { return None };
        let mut table = relation(&TableName::new("", ""));
        if let TableFactor::Table { name, alias, .. } = &mut table.relation {
            *name = written;
            *alias = insert.table_alias.map(|given| TableAlias {
                explicit: true,
                name: given.alias,
                columns: Vec::new(),
                at: None,
            });
        }
        self.tables.push(table);
        self.returning = insert.returning.unwrap_or_default();
        if let Some(OnInsert::OnConflict(conflict)) = insert.on
            && let OnConflictAction::DoUpdate(mut update) = conflict.action
        {
            // Any other expression may read `excluded`, which the query does not have.
            update.assignments.retain(|assignment| placeholder(&assignment.value).is_some());
            self.add_assignments(update.assignments);
        }
        let Some(source) = insert.source else { return Some(()) };
        match &*source.body {
            SetExpr::Values(values) => values
                .rows
                .iter()
                .for_each(|row| self.add_row(&insert.columns, row.content.clone())),
            body => {
                let items = body.as_select().into_iter().flat_map(|select| &select.projection);
                let bare = |item: &SelectItem| match item {
                    SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => {
                        Some(if placeholder(expr).is_some() {
                            expr.clone()
                        } else {
                            Expr::value(Value::Null)
                        })
                    }
                    _ => None,
                };
                self.add_row(&insert.columns, items.map_while(bare).collect());
                self.others.push(Expr::Exists { subquery: source, negated: false });
            }
        }
        Some(())
    }

    fn add_row(&mut self, columns: &[ObjectName], row: Vec<Expr>) {
        let target = |position: usize| {
            columns.get(position).and_then(named).unwrap_or(Target::Position(position))
        };
        self.values
            .extend(row.into_iter().enumerate().map(|(position, value)| (target(position), value)));
    }

    fn add_assignments(&mut self, assignments: Vec<Assignment>) {
        for Assignment { target, value } in assignments {
            match target {
                AssignmentTarget::ColumnName(column) if let Some(target) = named(&column) => {
                    self.values.push((target, value))
                }
                _ => self.others.push(value),
            }
        }
    }
}

/// Removes what cannot be planned without values.
#[derive(Default)]
struct Simplify {
    known: Vec<(String, DataType)>,
    lists: Vec<String>,
}

impl VisitorMut for Simplify {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        if let Some(LimitClause::LimitOffset { limit, offset, .. }) = query.limit_clause.take() {
            let counts = limit.into_iter().chain(offset.map(|offset| offset.value));
            self.known
                .extend(counts.filter_map(|count| Some((placeholder(&count)?, DataType::Int64))));
        }
        ControlFlow::Continue(())
    }

    /// Replaces `x = ANY ($1)` with `x = $1`.
    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        if let Expr::AnyOp { left, compare_op, right, .. } | Expr::AllOp { left, compare_op, right } =
            expr
            && let Some(name) = placeholder(right)
        {
            self.lists.push(name);
            *expr =
                Expr::BinaryOp { left: left.clone(), op: compare_op.clone(), right: right.clone() };
        }
        ControlFlow::Continue(())
    }

    /// Replaces a search with a subquery that has its columns.
    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        let TableFactor::Table { name, args: Some(call), alias, .. } = factor else {
            return ControlFlow::Continue(());
        };
        let function = name.to_string().to_lowercase();
        let mut table = None;
        for (parameter, argument) in
            search_parameters(&function).unwrap_or_default().iter().zip(&call.args)
        {
            let (parameter, value) = match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => {
                    ((*parameter).to_owned(), value)
                }
                FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => {
                    (normalized(name), value)
                }
                _ => continue,
            };
            let data_type = match (parameter.as_str(), value) {
                ("table", Expr::Value(name)) if placeholder(value).is_none() => {
                    table = name.value.clone().into_string();
                    continue;
                }
                ("k" | "offset" | "candidates", _) => DataType::Int64,
                ("vector", _) => DataType::new_list(DataType::Float32, true),
                _ => DataType::Utf8,
            };
            self.known.extend(placeholder(value).map(|name| (name, data_type)));
        }
        let distance =
            if function == "vector_search" { ", CAST(0 AS REAL) AS _distance" } else { "" };
        if let Some(table) = table
            && let Statement::Query(mut subquery) =
                statement(&format!("SELECT *, CAST(0 AS REAL) AS _score{distance} FROM t"))
            && let SetExpr::Select(select) = &mut *subquery.body
            && let TableFactor::Table { name, .. } = &mut select.from[0].relation
        {
            *name = ObjectName::from(Vec::from_iter(
                TableReference::from(table).to_vec().iter().map(|part| ident(part)),
            ));
            let alias = alias.take().or(Some(TableAlias {
                explicit: true,
                name: ident(&function),
                columns: Vec::new(),
                at: None,
            }));
            *factor = TableFactor::Derived { lateral: false, subquery, alias, sample: None };
        }
        ControlFlow::Continue(())
    }
}
