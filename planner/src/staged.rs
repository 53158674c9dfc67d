//! Rows that one process has written, for another to commit.

use fragmenta_format::{DataFile, FormatError, Partition, Record};
use prost::Message;

use crate::Origin;
use crate::wire::{OriginMessage, Wire, portable};

/// Data files that become fragments when they are committed. No reader sees them until then.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StagedRows {
    /// The table, the version that the writer read, and the transaction id to commit under.
    pub origin: Origin,
    /// Each file, and the partition of its rows.
    pub files: Vec<(Partition, DataFile)>,
}

impl StagedRows {
    /// Pairs written files with their origin.
    pub fn new(origin: Origin, files: Vec<(Partition, DataFile)>) -> Self {
        Self { origin, files }
    }
}

portable! {
    StagedRows => b"FRSR", "the staged rows";
}

#[derive(Clone, PartialEq, Message)]
struct FileMessage {
    #[prost(bytes, tag = 1)]
    partition: Vec<u8>,
    #[prost(bytes, tag = 2)]
    data: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct StagedMessage {
    #[prost(message, required, tag = 1)]
    origin: OriginMessage,
    #[prost(message, repeated, tag = 2)]
    files: Vec<FileMessage>,
}

impl Wire for StagedRows {
    type Message = StagedMessage;

    fn to_wire(&self) -> StagedMessage {
        let files = self.files.iter().map(|(partition, data)| FileMessage {
            partition: partition.tuple().to_vec(),
            data: data.encode(),
        });
        StagedMessage { origin: self.origin.to_wire(), files: files.collect() }
    }

    fn from_wire(message: StagedMessage) -> Result<Self, FormatError> {
        let files = message
            .files
            .into_iter()
            .map(|file| Ok((Partition::new(file.partition), DataFile::decode(&file.data)?)));
        Ok(Self::new(
            Origin::from_wire(message.origin)?,
            files.collect::<Result<_, FormatError>>()?,
        ))
    }
}
