//! Runs Paimon's procedures `sys.create_global_index` and `sys.drop_global_index`. All functions here block.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray};
use datafusion::sql::sqlparser::ast::{Expr, FunctionArg};
use fragmenta::{Entity, Error, IndexSpec, Operand, Partitions, Result, Snapshot, col};
use fragmenta_planner::option_name;
use fragmenta_provider::Operands;
use fragmenta_provider::parsing::{column_named, parse_expression};

use super::Runner;
use crate::filter::operand;
use crate::output::{Output, counts};
use crate::parameters::written_text;
use crate::planning::Arguments;

const CREATE: &str = "create_global_index";
const DROP: &str = "drop_global_index";

impl Runner {
    pub(super) fn call(&self, procedure: &str, arguments: &[FunctionArg]) -> Result<Output> {
        let last = match procedure {
            CREATE => "options",
            DROP => "dry_run",
            _ => {
                return Err(Error::invalid(format!(
                    "there is no procedure '{procedure}'; there are sys.{CREATE} and sys.{DROP}"
                )));
            }
        };
        let names = ["table", "index_column", "index_type", "partitions", last];
        let call = Arguments::of_call(&self.context, procedure, &names, arguments)?;
        let text = |name: &str| call.required(name, Arguments::text);
        let head = self
            .database
            .table(self.names().resolve(&text("table")?.as_str().into()))?
            .snapshot()?;
        let is_sql = call.find("index_column").and_then(written_text).is_some();
        let keys = keys(&head, &text("index_column")?, is_sql)?;
        let spec = IndexSpec::new(text("index_type")?.trim(), keys);
        let partitions: Option<Partitions> =
            call.text("partitions")?.map(|list| list.parse()).transpose()?;
        let succeeded = ("result", Arc::new(BooleanArray::from(vec![true])) as ArrayRef);
        if procedure == CREATE {
            let spec = with_options(spec, &call.text("options")?.unwrap_or_default())?;
            let mut warnings = Vec::new();
            for (name, part) in
                head.divide_index(&partitions.into_iter().fold(spec, IndexSpec::within))?
            {
                warnings.extend(head.table().ensure_index(&name, part)?.warnings);
            }
            return Ok(Output::of([succeeded])?.with_warnings(warnings));
        }
        let segments = drop_index(
            &head,
            &spec,
            partitions.as_ref(),
            call.flag("dry_run")?.unwrap_or_default(),
        )?;
        Output::of([succeeded, ("dropped_file_count", counts([segments]))])
    }
}

/// Parses `index_column`: a column name, ignoring case, or else a list of keys. If `text` `is_sql`, they may be
/// expressions, as in `CREATE INDEX`. Otherwise they are names.
fn keys(head: &Snapshot, text: &str, is_sql: bool) -> Result<Vec<Operand>> {
    if let Some(name) = column_named(head.schema(), text.trim()) {
        return Ok(vec![col(name)]);
    }
    if !is_sql {
        return Ok(text.split(',').map(|name| operand(head, name.trim())).collect());
    }
    let names = head.schema().fields().iter().map(|field| field.name());
    let keys = match parse_expression(&format!("({text})")) {
        Ok(Expr::Tuple(keys)) => keys,
        Ok(Expr::Nested(key)) => vec![*key],
        _ => return Err(Error::not_found(Entity::Column, text, names)),
    };
    keys.into_iter().map(|key| Operands::key(head, key)).collect()
}

fn with_options(spec: IndexSpec, options: &str) -> Result<IndexSpec> {
    let (mut given, mut seen) =
        (options.split([',', ';']).filter(|option| !option.trim().is_empty()), BTreeSet::new());
    given.try_fold(spec, |spec, option| match option.split_once('=') {
        Some((name, _)) if !seen.insert(option_name(name.trim())) => {
            Err(Error::invalid(format!("option '{}' is given twice", name.trim())))
        }
        Some((name, value)) => Ok(spec.with(name.trim(), value.trim())),
        None => Err(Error::invalid(format!(
            "'{option}' is not an option; write options as in 'a=1,b=2'"
        ))),
    })
}

/// Drops an index, or its part in `partitions`, and returns the number of segments that lose rows.
///
/// That means the indexes that `create_global_index` has made, or else the only index with these keys and this method.
fn drop_index(
    head: &Snapshot,
    spec: &IndexSpec,
    partitions: Option<&Partitions>,
    is_dry: bool,
) -> Result<u64> {
    let mut names = head.sibling_indexes(spec)?;
    if names.is_empty() {
        names = head.indexes_like(spec)?;
        if names.is_empty() {
            return Err(Error::missing(Entity::Index, spec.default_name()));
        } else if names.len() > 1 {
            return Err(Error::invalid(format!(
                "the indexes {} all match this call; use ALTER TABLE … DROP INDEX",
                names.join(", ")
            )));
        }
    }
    let mut segments = 0;
    // The first index goes last, so that the column keeps its analyzer.
    for name in names.iter().rev() {
        segments += head.segments_in(name, partitions)?;
        match partitions {
            _ if is_dry => {}
            Some(partitions) => _ = head.table().drop_index_in(name, partitions)?,
            None => _ = head.table().drop_index(name)?,
        }
    }
    Ok(segments)
}
