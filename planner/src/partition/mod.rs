//! Decodes the values of partitions, and prunes partitions by a filter.

mod list;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{FieldRef, Schema as ArrowSchema};
use fragmenta_coverage::RowSet;
use fragmenta_filter::{
    Condition, KeyRange, KeySet, KeyShape, Leaf, Operand, Query, tuple_part, values_of,
};
use fragmenta_format::{Error, Manifest, Partition, Result, Schema, Scope};

pub use self::list::{Partitions, partition_name};

/// Returns the key of each partition column in `partition`. `None` is NULL.
fn keys(schema: &Schema, partition: &Partition) -> Vec<Option<Vec<u8>>> {
    let shapes: Vec<KeyShape> =
        schema.partition_fields().filter_map(|field| KeyShape::of(field.data_type())).collect();
    (0..shapes.len()).map(|position| tuple_part(partition.tuple(), &shapes[..=position])).collect()
}

/// Returns the condition that the rows in `scope` pass.
pub(crate) fn is_in_scope(scope: &Scope, schema: &Schema) -> Condition {
    let (Scope::Only(listed) | Scope::AllBut(listed)) = scope;
    let is_included = matches!(scope, Scope::Only(_));
    let test = |(field, key): (&FieldRef, Option<Vec<u8>>)| {
        let equal = KeySet::new(key.as_deref().map(KeyRange::point), key.is_none());
        let query = Query::Keys(if is_included { equal } else { equal.complement(key.is_some()) });
        Condition::Leaf(Leaf {
            operand: Operand::Column(field.name().clone()),
            field: field.clone(),
            query,
        })
    };
    let tests =
        |partition| schema.partition_fields().zip(keys(schema, partition)).map(test).collect();
    match is_included {
        true => Condition::Any(listed.iter().map(tests).map(Condition::All).collect()),
        false => Condition::All(listed.iter().map(tests).map(Condition::Any).collect()),
    }
}

/// Returns a batch of the partition columns, with one row for each of `partitions`.
fn values<'a>(
    schema: &Schema,
    partitions: impl Iterator<Item = &'a Partition>,
) -> Result<RecordBatch> {
    let fields: Vec<FieldRef> = schema.partition_fields().cloned().collect();
    let mut columns = vec![Vec::new(); fields.len()];
    for partition in partitions {
        columns.iter_mut().zip(keys(schema, partition)).for_each(|(column, key)| column.push(key));
    }
    let decoded =
        columns.iter().zip(&fields).map(|(keys, field)| values_of(keys, field.data_type()));
    let decoded = decoded.collect::<Result<Vec<ArrayRef>, _>>().map_err(Error::internal)?;
    Ok(RecordBatch::try_new(Arc::new(ArrowSchema::new(fields)), decoded)?)
}

/// The live rows of the partitions that pass a condition.
#[derive(Debug)]
pub struct Pruned {
    /// The rows.
    pub rows: RowSet,
    /// The number of partitions that pass.
    pub partitions: usize,
}

/// The partitions of one table version, on which a condition can be evaluated without reading rows.
#[derive(Debug)]
pub struct PartitionMap {
    /// The live rows of each partition.
    rows: Vec<RowSet>,
    /// One row of values for each partition.
    values: RecordBatch,
}

impl PartitionMap {
    /// Collects the partitions of `manifest`. Returns `None` if the table is not partitioned.
    pub fn of(manifest: &Manifest) -> Option<Self> {
        let (mut partitions, mut rows): (Vec<&Partition>, Vec<RowSet>) = Default::default();
        for fragment in manifest.fragments().iter() {
            match rows.last_mut().filter(|_| partitions.last() == Some(&&fragment.partition)) {
                Some(partition_rows) => *partition_rows |= &fragment.live(),
                None => {
                    partitions.push(&fragment.partition);
                    rows.push(fragment.live().into_owned());
                }
            }
        }
        Some(Self { rows, values: values(manifest.schema(), partitions.into_iter()).ok()? })
    }

    /// Returns exactly the rows that pass `condition`, if it reads only partition columns.
    ///
    /// Returns `None` if evaluating it raises an error. The scan then evaluates it row by row,
    /// where another condition may exclude the rows that cause the error.
    pub(crate) fn passing(&self, condition: &Condition) -> Option<Pruned> {
        // 0.0 and −0.0 share a partition, and only a comparison is sure not to tell them apart.
        let compares = matches!(
            condition,
            Condition::Leaf(Leaf { operand: Operand::Column(_), query: Query::Keys(_), .. })
        );
        let is_known = |name: &String| {
            self.values
                .column_by_name(name)
                .is_some_and(|values| compares || !values.data_type().is_floating())
        };
        let columns = condition.columns();
        if columns.is_empty() || !columns.iter().all(is_known) {
            return None;
        }
        let passing = condition.evaluate(&self.values).ok()?;
        Some(Pruned {
            rows: passing.set_indices().map(|position| &self.rows[position]).collect(),
            partitions: passing.count_set_bits(),
        })
    }
}
