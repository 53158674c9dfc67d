//! Keeps the first n rows of a sort order, out of the rows that it is offered.

use std::collections::BinaryHeap;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::UInt64Type;
use fragmenta_coverage::RowId;
use fragmenta_filter::Keys;
use fragmenta_format::{Error, Result};
use fragmenta_planner::Order;

pub(super) struct Best<'a> {
    order: &'a [Order],
    limit: u64,
    /// For each kept row: its sort key, its arrival number, and its id. The last row in the order is on top.
    rows: BinaryHeap<(Vec<u8>, u64, RowId)>,
    offered: u64,
}

impl<'a> Best<'a> {
    pub(super) fn new(order: &'a [Order], limit: u64) -> Self {
        Self { order, limit, rows: BinaryHeap::new(), offered: 0 }
    }

    pub(super) fn room(&self) -> u64 {
        self.limit - self.rows.len() as u64
    }

    /// Offers the rows of `batch`, which has the columns that the order reads, followed by the row ids. Among equal
    /// rows, the first offered wins.
    pub(super) fn offer(&mut self, batch: &RecordBatch) -> Result<()> {
        let encode = |order: &Order| {
            let keys = Keys::encode(&order.operand.evaluate(batch)?)?;
            Ok((keys.nulls.clone(), Keys::join(&[keys])))
        };
        let columns = self
            .order
            .iter()
            .map(encode)
            .collect::<Result<Vec<_>, fragmenta_filter::FilterError>>()
            .map_err(Error::invalid)?;
        let ids = batch.column(batch.num_columns() - 1).as_primitive::<UInt64Type>();
        let mut rank = Vec::new();
        for (row, id) in ids.values().iter().enumerate() {
            rank.clear();
            for (order, (nulls, keys)) in self.order.iter().zip(&columns) {
                let is_null = nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
                rank.push(u8::from(is_null != order.nulls_first));
                keys.with_key(row, |key| {
                    rank.extend(
                        key.iter().map(|byte| if order.is_ascending { *byte } else { !byte }),
                    )
                });
            }
            self.offered += 1;
            if self.room() == 0 && self.rows.peek().is_some_and(|(worst, ..)| rank < *worst) {
                self.rows.pop();
            }
            if self.room() > 0 {
                self.rows.push((rank.clone(), self.offered, RowId::new(*id)));
            }
        }
        Ok(())
    }

    pub(super) fn into_rows(self) -> Vec<RowId> {
        self.rows.into_sorted_vec().into_iter().map(|(_, _, row)| row).collect()
    }
}
