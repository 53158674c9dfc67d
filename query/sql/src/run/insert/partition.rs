//! Evaluates the `PARTITION` clause of an `INSERT`.

use datafusion::arrow::array::ArrayRef;
use datafusion::sql::sqlparser::ast::Insert;
use fragmenta::{Error, Result, Snapshot};
use fragmenta_provider::nullable;

use super::rows::Defaults;
use crate::output::Output;
use crate::run::Runner;
use crate::syntax::{InsertScope, is_default};

impl Runner {
    /// Returns the columns to which `PARTITION` gives a value, each with that value in the column's type.
    pub(super) async fn partition_values(
        &self,
        insert: &Insert,
        snapshot: &Snapshot,
    ) -> Result<Vec<(String, ArrayRef)>> {
        let items = match InsertScope::of(insert)? {
            InsertScope::Partition(items) if !items.is_empty() => items,
            _ => return Ok(Vec::new()),
        };
        let known = snapshot.partition_columns();
        let all = nullable(snapshot.schema());
        let (mut columns, mut cells) = (Vec::new(), Vec::new());
        for (position, (name, value)) in items.iter().enumerate() {
            let Some((_, column)) = all.fields().find(name).filter(|_| known.contains(name)) else {
                let table = snapshot.table().name();
                return Err(Error::invalid(match known.is_empty() {
                    true => format!("table '{table}' is not partitioned, so it takes no PARTITION"),
                    false => format!(
                        "table '{table}' is partitioned by {}, not by '{name}'",
                        known.join(", ")
                    ),
                }));
            };
            if items[..position].iter().any(|(earlier, _)| earlier == name) {
                return Err(Error::invalid(format!("PARTITION names column '{name}' twice")));
            }
            if let Some(value) = *value {
                if is_default(value) {
                    return Err(Error::unsupported("DEFAULT in PARTITION"));
                }
                columns.push(column.clone());
                cells.push(value.clone());
            }
        }
        if columns.is_empty() {
            return Ok(Vec::new());
        }
        let plan = self.plan_values(cells, &columns, &Defaults::default()).await?;
        let batches = Output::streaming(self.start_change(plan).await?.0).collect().await?;
        let row = batches.iter().find(|batch| batch.num_rows() == 1);
        let row = row.ok_or_else(|| Error::internal("the values of PARTITION gave no row"))?;
        let names = columns.iter().map(|column| column.name().clone());
        Ok(names.zip(row.columns().iter().cloned()).collect())
    }
}
