//! Encodes metadata as Protocol Buffers. The message types are private, so fields can be added
//! without changing the public API.

mod catalog;
mod checkpoint;
mod computed;
mod definition;
mod edit;
mod header;
mod index;
mod rules;
mod table;
mod view_state;

use std::sync::Arc;

use fragmenta_coverage::{RowList, RowSet};
use prost::Message;

use crate::envelope::seal_with;
use crate::{FormatError, unseal};

/// Converts a type to and from its Protocol Buffers message.
trait Wire: Sized {
    type Message: Message + Default;

    fn to_wire(&self) -> Self::Message;

    fn from_wire(message: Self::Message) -> Result<Self, FormatError>;

    fn required(message: Option<Self::Message>) -> Result<Self, FormatError> {
        Self::from_wire(
            message.ok_or_else(|| FormatError::malformed("a required field is missing"))?,
        )
    }

    fn from_each(messages: Vec<Self::Message>) -> Result<Vec<Self>, FormatError> {
        messages.into_iter().map(Self::from_wire).collect()
    }

    fn sealed(&self, magic: &[u8; 4]) -> Vec<u8> {
        let message = self.to_wire();
        seal_with(magic, message.encoded_len(), |bytes| {
            message.encode(bytes).expect("a vector grows as needed");
        })
    }

    fn unsealed(magic: &[u8; 4], bytes: &[u8]) -> Result<Self, FormatError> {
        Self::from_wire(Message::decode(unseal(magic, bytes)?).map_err(FormatError::malformed)?)
    }
}

impl<T: Wire> Wire for Arc<T> {
    type Message = T::Message;

    fn to_wire(&self) -> T::Message {
        T::to_wire(self)
    }

    fn from_wire(message: T::Message) -> Result<Self, FormatError> {
        T::from_wire(message).map(Arc::new)
    }
}

/// A part of a manifest that can be embedded in another message, such as a serialized task.
pub trait Record: Sized {
    /// Encodes the value, without an envelope or a checksum.
    fn encode(&self) -> Vec<u8>;

    /// Decodes the output of [`encode`](Self::encode).
    fn decode(bytes: &[u8]) -> Result<Self, FormatError>;
}

macro_rules! records {
    ($($record:ident),*) => {$(
        impl Record for crate::$record {
            fn encode(&self) -> Vec<u8> {
                self.to_wire().encode_to_vec()
            }

            fn decode(bytes: &[u8]) -> Result<Self, FormatError> {
                Self::from_wire(Message::decode(bytes).map_err(FormatError::malformed)?)
            }
        }
    )*};
}

records!(Schema, DataFile, Layer, Fragment, IndexDefinition, Generator, Scope, Segment);

/// An empty set is encoded as zero bytes.
impl Record for RowSet {
    fn encode(&self) -> Vec<u8> {
        if self.is_empty() { Vec::new() } else { self.to_bytes() }
    }

    fn decode(bytes: &[u8]) -> Result<Self, FormatError> {
        let set = if bytes.is_empty() { Some(Self::new()) } else { Self::from_bytes(bytes) };
        set.ok_or_else(|| FormatError::malformed("a set of rows cannot be read"))
    }
}

impl Record for RowList {
    fn encode(&self) -> Vec<u8> {
        self.set().encode()
    }

    fn decode(bytes: &[u8]) -> Result<Self, FormatError> {
        Self::new(RowSet::decode(bytes)?)
            .ok_or_else(|| FormatError::malformed("a list of rows is empty or too long"))
    }
}

/// A random id is encoded as 16 big-endian bytes.
impl Record for u128 {
    fn encode(&self) -> Vec<u8> {
        self.to_be_bytes().to_vec()
    }

    fn decode(bytes: &[u8]) -> Result<Self, FormatError> {
        bytes
            .try_into()
            .map(Self::from_be_bytes)
            .map_err(|_| FormatError::malformed("an id is not 16 bytes long"))
    }
}

macro_rules! random_ids {
    ($($id:ident),*) => {$(
        impl Record for crate::$id {
            fn encode(&self) -> Vec<u8> {
                self.get().encode()
            }

            fn decode(bytes: &[u8]) -> Result<Self, FormatError> {
                u128::decode(bytes).map(Self::new)
            }
        }
    )*};
}

random_ids!(TableId, ObjectId, TransactionId);

macro_rules! sealed_files {
    ($($name:ident => $magic:literal),*) => {$(
        impl crate::$name {
            /// Encodes the value as the content of its file, with a checksum.
            pub fn to_bytes(&self) -> Vec<u8> {
                self.sealed($magic)
            }

            /// Verifies and decodes the output of [`to_bytes`](Self::to_bytes).
            pub fn from_bytes(bytes: &[u8]) -> Result<Self, FormatError> {
                Self::unsealed($magic, bytes)
            }
        }
    )*};
}

sealed_files!(Edit => b"FRGE", EditBatch => b"FRGL", Root => b"FRGR", Chunk => b"FRGC", CatalogEdit => b"FRGD", Catalog => b"FRGK");

fn unknown(what: &str) -> FormatError {
    FormatError::TooNew(format!("an unknown kind of {what}"))
}
