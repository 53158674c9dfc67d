//! The messages for a materialized view's state.

use std::collections::BTreeMap;

use prost::Message;

use super::table::FileMessage;
use super::{Record, Wire};
use crate::{
    FileRef, FormatError, ObjectId, StateIndex, StateRun, Timestamp, TransactionId, ViewState,
};

#[derive(Clone, PartialEq, Message)]
pub(super) struct RunMessage {
    #[prost(uint32, tag = 1)]
    file: u32,
    #[prost(uint32, tag = 2)]
    first_block: u32,
    #[prost(uint32, tag = 3)]
    pages: u32,
    #[prost(uint64, tag = 4)]
    entries: u64,
    #[prost(sint64, tag = 5)]
    weight: i64,
    #[prost(uint64, tag = 6)]
    bytes: u64,
}

impl Wire for StateRun {
    type Message = RunMessage;

    fn to_wire(&self) -> RunMessage {
        let Self { file, first_block, pages, entries, weight, bytes } = *self;
        RunMessage { file, first_block, pages, entries, weight, bytes }
    }

    fn from_wire(message: RunMessage) -> Result<Self, FormatError> {
        let RunMessage { file, first_block, pages, entries, weight, bytes } = message;
        Ok(Self { file, first_block, pages, entries, weight, bytes })
    }
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct StateIndexMessage {
    #[prost(string, tag = 1)]
    label: String,
    #[prost(message, repeated, tag = 2)]
    runs: Vec<RunMessage>,
    #[prost(uint64, tag = 3)]
    skipped_entries: u64,
}

impl Wire for StateIndex {
    type Message = StateIndexMessage;

    fn to_wire(&self) -> StateIndexMessage {
        StateIndexMessage {
            label: self.label.clone(),
            runs: self.runs.iter().map(Wire::to_wire).collect(),
            skipped_entries: self.skipped_entries,
        }
    }

    fn from_wire(message: StateIndexMessage) -> Result<Self, FormatError> {
        let StateIndexMessage { label, runs, skipped_entries } = message;
        Ok(Self { label, runs: StateRun::from_each(runs)?, skipped_entries })
    }
}

#[derive(Clone, PartialEq, Message)]
struct CommitMessage {
    #[prost(bytes, tag = 1)]
    table: Vec<u8>,
    #[prost(bytes, tag = 2)]
    transaction: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct ViewStateMessage {
    #[prost(bytes, optional, tag = 1)]
    rules: Option<Vec<u8>>,
    #[prost(message, repeated, tag = 2)]
    indexes: Vec<StateIndexMessage>,
    #[prost(message, repeated, tag = 3)]
    files: Vec<FileMessage>,
    #[prost(bool, tag = 4)]
    is_compact: bool,
    #[prost(message, repeated, tag = 5)]
    commits: Vec<CommitMessage>,
    #[prost(btree_map = "string, uint32", tag = 6)]
    functions: BTreeMap<String, u32>,
    #[prost(int64, tag = 7)]
    refreshed_at: i64,
    #[prost(bool, tag = 8)]
    reads_clock: bool,
    #[prost(uint32, tag = 9)]
    encoding: u32,
    #[prost(string, optional, tag = 10)]
    rebuild_reason: Option<String>,
}

impl Wire for ViewState {
    type Message = ViewStateMessage;

    fn to_wire(&self) -> ViewStateMessage {
        let commits = self.commits.iter().map(|(table, transaction)| CommitMessage {
            table: table.encode(),
            transaction: transaction.encode(),
        });
        ViewStateMessage {
            rules: self.rules.map(|hash| hash.encode()),
            indexes: self.indexes.iter().map(Wire::to_wire).collect(),
            files: self.files.iter().map(Wire::to_wire).collect(),
            is_compact: self.is_compact,
            commits: commits.collect(),
            functions: self.functions.clone(),
            refreshed_at: self.refreshed_at.get(),
            reads_clock: self.reads_clock,
            encoding: self.encoding,
            rebuild_reason: self.rebuild_reason.clone(),
        }
    }

    fn from_wire(message: ViewStateMessage) -> Result<Self, FormatError> {
        let commits = message.commits.iter().map(|CommitMessage { table, transaction }| {
            Ok((ObjectId::decode(table)?, TransactionId::decode(transaction)?))
        });
        let state = Self {
            rules: message.rules.map(|hash| ObjectId::decode(&hash)).transpose()?,
            commits: commits.collect::<Result<_, FormatError>>()?,
            indexes: StateIndex::from_each(message.indexes)?,
            files: FileRef::from_each(message.files)?,
            is_compact: message.is_compact,
            functions: message.functions,
            refreshed_at: Timestamp::new(message.refreshed_at),
            reads_clock: message.reads_clock,
            encoding: message.encoding,
            rebuild_reason: message.rebuild_reason,
        };
        let mut runs = state.indexes.iter().flat_map(|index| &index.runs);
        let is_whole = runs.all(|run| {
            (run.file as usize) < state.files.len()
                && run.first_block.checked_add(run.pages).is_some()
        });
        FormatError::ensure(is_whole, "a run of a view's state is in no file")?;
        Ok(state)
    }
}
