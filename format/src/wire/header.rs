//! The small messages that edits, log entries and checkpoints share: stamps, features, counters and floors.

use fragmenta_coverage::{FragmentId, RowId};
use prost::Message;

use super::{Record, Wire};
use crate::{
    Counters, Features, FieldId, Floors, FormatError, IndexId, Stamp, Timestamp, TransactionId,
    Version,
};

#[derive(Clone, PartialEq, Message)]
pub(super) struct StampMessage {
    #[prost(uint64, tag = 1)]
    version: u64,
    #[prost(bytes, tag = 2)]
    transaction: Vec<u8>,
    #[prost(int64, tag = 3)]
    timestamp: i64,
    #[prost(uint64, tag = 4)]
    lead: u64,
}

impl Wire for Stamp {
    type Message = StampMessage;

    fn to_wire(&self) -> StampMessage {
        StampMessage {
            version: self.version.get(),
            transaction: self.transaction.encode(),
            timestamp: self.timestamp.get(),
            lead: self.lead,
        }
    }

    fn from_wire(message: StampMessage) -> Result<Self, FormatError> {
        let transaction = TransactionId::decode(&message.transaction)?;
        Ok(Self {
            version: Version::new(message.version),
            transaction,
            timestamp: Timestamp::new(message.timestamp),
            lead: message.lead,
        })
    }
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct FeaturesMessage {
    #[prost(string, repeated, tag = 1)]
    reader: Vec<String>,
    #[prost(string, repeated, tag = 2)]
    writer: Vec<String>,
}

impl Wire for Features {
    type Message = FeaturesMessage;

    fn to_wire(&self) -> FeaturesMessage {
        FeaturesMessage {
            reader: self.reader.iter().cloned().collect(),
            writer: self.writer.iter().cloned().collect(),
        }
    }

    fn from_wire(message: FeaturesMessage) -> Result<Self, FormatError> {
        Ok(Self {
            reader: message.reader.into_iter().collect(),
            writer: message.writer.into_iter().collect(),
        })
    }
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct CountersMessage {
    #[prost(uint64, tag = 1)]
    row: u64,
    #[prost(uint32, tag = 2)]
    fragment: u32,
    #[prost(uint32, tag = 3)]
    field: u32,
    #[prost(uint32, tag = 4)]
    index: u32,
}

impl Wire for Counters {
    type Message = CountersMessage;

    fn to_wire(&self) -> CountersMessage {
        CountersMessage {
            row: self.row.get(),
            fragment: self.fragment.get(),
            field: self.field.get(),
            index: self.index.get(),
        }
    }

    fn from_wire(
        CountersMessage { row, fragment, field, index }: CountersMessage,
    ) -> Result<Self, FormatError> {
        Ok(Self {
            row: RowId::new(row),
            fragment: FragmentId::new(fragment),
            field: FieldId::new(field),
            index: IndexId::new(index),
        })
    }
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct FloorsMessage {
    #[prost(uint64, tag = 1)]
    version: u64,
    #[prost(uint64, tag = 2)]
    writer: u64,
}

impl Wire for Floors {
    type Message = FloorsMessage;

    fn to_wire(&self) -> FloorsMessage {
        FloorsMessage { version: self.version.get(), writer: self.writer.get() }
    }

    fn from_wire(message: FloorsMessage) -> Result<Self, FormatError> {
        Ok(Self { version: Version::new(message.version), writer: Version::new(message.writer) })
    }
}
