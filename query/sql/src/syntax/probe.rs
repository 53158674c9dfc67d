//! Turns a statement into a query that is only planned, to learn the types of the statement's parameters or columns.

use std::ops::ControlFlow;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::TableReference;
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast::{
    Assignment, AssignmentTarget, Expr, FromTable, Insert, LimitClause, MergeAction,
    MergeInsertExpr, MergeInsertKind, MergeUpdateExpr, MergeUpdateKind, ObjectName,
    OnConflictAction, OnInsert, OutputClause, Query, SelectItem, SetExpr, Statement, TableFactor,
    TableWithJoins, UpdateTableFromKind, Value, VisitorMut,
};
use fragmenta::Error;
use fragmenta_semantics::walk::has_expression;

use super::{
    Parsed, ident, insert_target, normalized, search_parameters, select_items, split_argument,
    statement, table_alias, visit,
};
use crate::parameters::placeholder;

/// A column that a statement writes.
pub(crate) enum Target {
    Name(String),
    /// A position among the columns that are not computed.
    Position(usize),
}

/// A query with the expressions of a statement, and what the syntax alone says about their placeholders.
pub(crate) struct Probe {
    pub(crate) query: DataFusionStatement,
    /// The table that the statement changes.
    pub(crate) table: Option<ObjectName>,
    /// The placeholders that are assigned directly to a column of `table`.
    pub(crate) assigned: Vec<(String, Target)>,
    /// The placeholders whose place in the syntax decides their type.
    pub(crate) known: Vec<(String, DataType)>,
    /// The placeholders in `ANY` or `ALL`. The query compares each as one value, but its type is a list of that value's type.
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
                    Some(name) => assigned.push((name.to_owned(), target)),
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

fn has_placeholder(expr: &Expr) -> bool {
    has_expression(expr, |part| placeholder(part).is_some())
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
        self.tables.push(TableWithJoins { relation: insert_target(&insert)?, joins: Vec::new() });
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
            self.known.extend(
                counts.filter_map(|count| Some((placeholder(&count)?.to_owned(), DataType::Int64))),
            );
        }
        ControlFlow::Continue(())
    }

    /// Replaces `x = ANY ($1)` with `x = $1`.
    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        if let Expr::AnyOp { left, compare_op, right, .. } | Expr::AllOp { left, compare_op, right } =
            expr
            && let Some(name) = placeholder(right)
        {
            self.lists.push(name.to_owned());
            *expr =
                Expr::BinaryOp { left: left.clone(), op: compare_op.clone(), right: right.clone() };
        }
        ControlFlow::Continue(())
    }

    /// Replaces a search with a subquery that has its columns, and its filter if that has placeholders.
    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        let TableFactor::Table { name, args: Some(call), alias, .. } = factor else {
            return ControlFlow::Continue(());
        };
        let function = name.to_string().to_lowercase();
        let (mut table, mut condition) = (None, None);
        for (parameter, argument) in
            search_parameters(&function).unwrap_or_default().iter().zip(&call.args)
        {
            let Some((name, value)) = split_argument(argument) else { continue };
            let parameter = name.map_or_else(|| (*parameter).to_owned(), normalized);
            let data_type = match (parameter.as_str(), value) {
                ("table", Expr::Value(name)) if placeholder(value).is_none() => {
                    table = name.value.clone().into_string();
                    continue;
                }
                ("filter", _) if has_placeholder(value) && placeholder(value).is_none() => {
                    condition = Some(value.clone());
                    continue;
                }
                ("k" | "offset" | "candidates", _) => DataType::Int64,
                ("vector", _) => DataType::new_list(DataType::Float32, true),
                _ => DataType::Utf8,
            };
            self.known.extend(placeholder(value).map(|name| (name.to_owned(), data_type)));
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
            select.selection = condition;
            let alias = alias.take().or(Some(table_alias(ident(&function))));
            *factor = TableFactor::Derived { lateral: false, subquery, alias, sample: None };
        }
        ControlFlow::Continue(())
    }
}
