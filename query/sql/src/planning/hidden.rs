//! The hidden columns `_rowid`, `_rowaddr` and `_fragid`, which a statement can name but `*` leaves out.
//!
//! DataFusion has no hidden columns. When a statement names one, its tables expose them as ordinary columns, and each
//! wildcard gets an `EXCEPT` clause that skips them.

use std::collections::{HashMap, HashSet};

use datafusion::arrow::datatypes::Field;
use datafusion::sql::sqlparser::ast::{
    Ident, JoinConstraint, JoinOperator, ObjectName, Select, SelectItem,
    SelectItemQualifiedWildcardKind, TableFactor, WildcardAdditionalOptions,
};
use fragmenta::{Error, FRAGMENT_ID, ROW_ADDRESS, ROW_ID, Result, Snapshot};
use fragmenta_provider::PAIMON_SCORE;

use crate::syntax::{self, ident, normalized};

/// The hidden columns that each table exposes, by the table's generated name.
#[derive(Default)]
pub(super) struct Hidden(HashMap<String, Vec<Ident>>);

impl Hidden {
    pub(super) fn if_named(words: &HashSet<String>) -> Option<Self> {
        [ROW_ID, ROW_ADDRESS, FRAGMENT_ID, PAIMON_SCORE]
            .iter()
            .any(|name| words.contains(*name))
            .then(Self::default)
    }

    /// Returns the hidden columns of a table.
    pub(super) fn of(snapshot: &Snapshot) -> Vec<Field> {
        let shown =
            snapshot.schema_with_hidden().fields().iter().skip(snapshot.schema().fields().len());
        shown.map(|field| Field::clone(field)).collect()
    }

    pub(super) fn add(&mut self, bound: String, shown: &[Field]) {
        self.0.insert(bound, shown.iter().map(|field| ident(field.name())).collect());
    }

    pub(super) fn keep_out_of_wildcards(&self, select: &mut Select) -> Result<()> {
        let joins = || select.from.iter().flat_map(|from| &from.joins);
        let factors = select.from.iter().flat_map(|from| {
            std::iter::once(&from.relation).chain(from.joins.iter().map(|join| &join.relation))
        });
        let tables: Vec<(Option<Ident>, &[Ident])> =
            factors.map(|factor| (qualifier(factor), self.shown_by(factor))).collect();
        let has_nested = select
            .from
            .iter()
            .map(|from| &from.relation)
            .chain(joins().map(|join| &join.relation))
            .any(|factor| matches!(factor, TableFactor::NestedJoin { .. }));
        if !has_nested && tables.iter().all(|(_, shown)| shown.is_empty()) {
            return Ok(());
        }
        if joins()
            .any(|join| matches!(constraint(&join.join_operator), Some(JoinConstraint::Natural)))
        {
            return Err(Error::unsupported(
                "NATURAL JOIN in a statement that names a hidden column",
            ));
        }
        let is_plain = !has_nested
            && joins().all(|join| {
                matches!(
                    constraint(&join.join_operator),
                    Some(JoinConstraint::On(_) | JoinConstraint::None)
                )
            });
        let cannot_expand = || {
            Error::invalid(
                "* cannot stand for this join's columns in a statement that names a hidden column; list the columns",
            )
        };

        let mut items = Vec::new();
        for item in std::mem::take(&mut select.projection) {
            match (item, &tables[..]) {
                (SelectItem::Wildcard(options), [(_, shown)]) if !has_nested => {
                    items.push(SelectItem::Wildcard(except(options, shown)))
                }
                (SelectItem::Wildcard(options), _)
                    if is_plain && options.to_string().is_empty() =>
                {
                    for (name, shown) in &tables {
                        let name =
                            SelectItemQualifiedWildcardKind::ObjectName(ObjectName::from(vec![
                                name.clone().ok_or_else(cannot_expand)?,
                            ]));
                        items.push(SelectItem::QualifiedWildcard(
                            name,
                            except(options.clone(), shown),
                        ));
                    }
                }
                (
                    SelectItem::QualifiedWildcard(
                        SelectItemQualifiedWildcardKind::ObjectName(name),
                        options,
                    ),
                    _,
                ) if !has_nested => {
                    let wanted = name.0.last().and_then(|part| part.as_ident()).map(normalized);
                    let shown = tables
                        .iter()
                        .find(|(table, _)| table.as_ref().map(normalized) == wanted)
                        .map_or(&[][..], |(_, shown)| shown);
                    items.push(SelectItem::QualifiedWildcard(
                        SelectItemQualifiedWildcardKind::ObjectName(name),
                        except(options, shown),
                    ));
                }
                (SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..), _) => {
                    return Err(cannot_expand());
                }
                (other, _) => items.push(other),
            }
        }
        select.projection = items;
        Ok(())
    }

    fn shown_by(&self, factor: &TableFactor) -> &[Ident] {
        let TableFactor::Table { name, .. } = factor else { return &[] };
        name.0
            .last()
            .and_then(|part| self.0.get(&part.as_ident()?.value))
            .map_or(&[], Vec::as_slice)
    }
}

/// Returns the name that qualifies a table's columns: its alias, or else its own name.
pub(crate) fn qualifier(factor: &TableFactor) -> Option<Ident> {
    match factor {
        TableFactor::Table { alias: Some(alias), .. }
        | TableFactor::Derived { alias: Some(alias), .. } => Some(alias.name.clone()),
        TableFactor::Table { name, .. } => name.0.last()?.as_ident().cloned(),
        _ => None,
    }
}

/// Returns the constraint of a join whose output has the columns of both sides, or `None` for any other join.
fn constraint(operator: &JoinOperator) -> Option<&JoinConstraint> {
    use JoinOperator::*;
    match operator {
        Join(on) | Inner(on) | Left(on) | LeftOuter(on) | Right(on) | RightOuter(on)
        | FullOuter(on) | CrossJoin(on) => Some(on),
        _ => None,
    }
}

fn except(mut options: WildcardAdditionalOptions, columns: &[Ident]) -> WildcardAdditionalOptions {
    syntax::except(&mut options, columns.iter().cloned());
    options
}
