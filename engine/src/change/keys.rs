//! Finding rows by key, for joins and upserts.

use std::collections::HashMap;

use arrow::array::ArrayRef;
use arrow::datatypes::FieldRef;
use fragmenta_filter::Keys;

use crate::{Error, Result, convert};

/// For each key in some rows, the last row that has it. A key with a NULL in it equals none.
#[derive(Debug)]
pub(crate) struct KeyTable(HashMap<Vec<u8>, u32>);

impl KeyTable {
    /// The keys in `columns`, once those have the types of `fields`.
    pub(crate) fn new<'a>(
        columns: &[ArrayRef],
        fields: impl Iterator<Item = &'a FieldRef>,
    ) -> Result<Self> {
        let typed = columns
            .iter()
            .zip(fields)
            .map(|(column, field)| convert(column, &field.as_ref().clone().with_nullable(true)));
        let keys = encode(&typed.collect::<Result<Vec<ArrayRef>>>()?)?;
        Ok(Self(keys.into_iter().zip(0..).filter_map(|(key, row)| Some((key?, row))).collect()))
    }

    /// For each row of `columns`, the row here that has its key.
    pub(crate) fn find(&self, columns: &[ArrayRef]) -> Result<Vec<Option<u32>>> {
        Ok(encode(columns)?.into_iter().map(|key| self.0.get(&key?).copied()).collect())
    }
}

fn encode(columns: &[ArrayRef]) -> Result<Vec<Option<Vec<u8>>>> {
    let columns = columns
        .iter()
        .map(|column| Keys::encode(column).map_err(Error::invalid))
        .collect::<Result<Vec<Keys>>>()?;
    let joined = |row: usize| {
        columns.iter().try_fold(Vec::new(), |all, keys| {
            keys.get(row).map(|key| [&all[..], &key.len().to_le_bytes(), &key].concat())
        })
    };
    Ok((0..columns.first().map_or(0, Keys::len)).map(joined).collect())
}
