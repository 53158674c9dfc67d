//! Serializes the tasks and results of computed columns.

use std::collections::BTreeMap;
use std::sync::Arc;

use fragmenta_coverage::{RowId, RowSet};
use fragmenta_format::{FieldId, FormatError, Generator, Record, TableId};
use prost::Message;

use super::{ColumnResult, ColumnTask};
use crate::Origin;
use crate::wire::{OriginMessage, Wire, decode_all, portable};

portable! {
    ColumnTask => b"FRKT", "the column task";
    ColumnResult => b"FRKR", "the column task's result";
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct TaskMessage {
    #[prost(bytes, tag = 1)]
    table: Vec<u8>,
    #[prost(uint32, tag = 2)]
    field: u32,
    #[prost(bytes, tag = 3)]
    generator: Vec<u8>,
    #[prost(bytes, tag = 4)]
    rows: Vec<u8>,
    #[prost(bool, tag = 5)]
    recomputes: bool,
}

impl Wire for ColumnTask {
    type Message = TaskMessage;

    fn to_wire(&self) -> TaskMessage {
        TaskMessage {
            table: self.table.get().encode(),
            field: self.field.get(),
            generator: self.generator.encode(),
            rows: self.rows.encode(),
            recomputes: self.recomputes,
        }
    }

    fn from_wire(message: TaskMessage) -> Result<Self, FormatError> {
        Ok(Self {
            table: TableId::new(u128::decode(&message.table)?),
            field: FieldId::new(message.field),
            generator: Arc::new(Generator::decode(&message.generator)?),
            rows: RowSet::decode(&message.rows)?,
            recomputes: message.recomputes,
        })
    }
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ResultMessage {
    #[prost(message, required, tag = 1)]
    origin: OriginMessage,
    #[prost(uint32, tag = 2)]
    field: u32,
    #[prost(bytes, tag = 3)]
    generator: Vec<u8>,
    #[prost(bytes, repeated, tag = 4)]
    layers: Vec<Vec<u8>>,
    #[prost(bytes, tag = 5)]
    unchanged: Vec<u8>,
    #[prost(btree_map = "uint64, string", tag = 6)]
    skipped: BTreeMap<u64, String>,
    #[prost(string, optional, tag = 7)]
    failure: Option<String>,
}

impl Wire for ColumnResult {
    type Message = ResultMessage;

    fn to_wire(&self) -> ResultMessage {
        ResultMessage {
            origin: self.origin.to_wire(),
            field: self.field.get(),
            generator: self.generator.encode(),
            layers: self.layers.iter().map(Record::encode).collect(),
            unchanged: self.unchanged.encode(),
            skipped: self.skipped.iter().map(|(row, error)| (row.get(), error.clone())).collect(),
            failure: self.failure.clone(),
        }
    }

    fn from_wire(message: ResultMessage) -> Result<Self, FormatError> {
        Ok(Self {
            origin: Origin::from_wire(message.origin)?,
            field: FieldId::new(message.field),
            generator: Arc::new(Generator::decode(&message.generator)?),
            layers: decode_all(&message.layers)?,
            unchanged: RowSet::decode(&message.unchanged)?,
            skipped: message
                .skipped
                .into_iter()
                .map(|(row, error)| (RowId::new(row), error))
                .collect(),
            failure: message.failure,
        })
    }
}
