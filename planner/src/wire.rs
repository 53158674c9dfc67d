//! The serialization that all plans, tasks and results share: a protobuf message in a checksummed
//! envelope.

use fragmenta_format::{FormatError, Record, TableId, TransactionId, Version};
use prost::Message;

use crate::Origin;

#[derive(Clone, PartialEq, Message)]
pub(crate) struct OriginMessage {
    #[prost(bytes, tag = 1)]
    table: Vec<u8>,
    #[prost(uint64, tag = 2)]
    version: u64,
    #[prost(bytes, tag = 3)]
    transaction: Vec<u8>,
}

/// Converts a type to and from its protobuf message.
pub(crate) trait Wire: Sized {
    type Message: Message + Default;

    fn to_wire(&self) -> Self::Message;

    fn from_wire(message: Self::Message) -> Result<Self, FormatError>;
}

impl Wire for Origin {
    type Message = OriginMessage;

    fn to_wire(&self) -> OriginMessage {
        OriginMessage {
            table: self.table.get().encode(),
            version: self.version.get(),
            transaction: self.transaction.get().encode(),
        }
    }

    fn from_wire(message: OriginMessage) -> Result<Self, FormatError> {
        Ok(Self {
            table: TableId::new(u128::decode(&message.table)?),
            version: Version::new(message.version),
            transaction: TransactionId::new(u128::decode(&message.transaction)?),
        })
    }
}

/// Decodes a repeated field whose items are encoded records.
pub(crate) fn decode_all<T: Record>(items: &[Vec<u8>]) -> Result<Vec<T>, FormatError> {
    items.iter().map(|bytes| T::decode(bytes)).collect()
}

/// Implements `to_bytes` and `from_bytes` for each type, given its magic bytes and its name in
/// errors.
macro_rules! portable {
    ($($name:ident => $magic:literal, $what:literal;)*) => {$(
        impl $name {
            /// Returns checksummed bytes that another process can read.
            pub fn to_bytes(&self) -> Vec<u8> {
                fragmenta_format::seal($magic, &self.to_wire().encode_to_vec())
            }

            /// Reads what [`to_bytes`](Self::to_bytes) wrote.
            pub fn from_bytes(bytes: &[u8]) -> fragmenta_format::Result<Self> {
                let message = fragmenta_format::unseal($magic, bytes).and_then(|bytes| Message::decode(bytes).map_err(FormatError::malformed));
                message.and_then(Self::from_wire).map_err(|error| error.in_file($what))
            }
        }
    )*};
}

pub(crate) use portable;

portable! {
    Origin => b"FROR", "the origin";
}
