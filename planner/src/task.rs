//! A task of any kind, in the form that is sent to a worker.

use fragmenta_format::{FormatError, Generator, TableName};
use prost::Message;

use crate::wire::{Wire, portable};
use crate::{ColumnTask, CompactionTask, IndexTask, MergeTask};

/// The kinds of work that another process can do.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Work {
    /// Building a segment.
    Index(IndexTask),
    /// Merging segments.
    Merge(MergeTask),
    /// Rewriting fragments.
    Compaction(CompactionTask),
    /// Computing a column.
    Column(ColumnTask),
}

/// Work on one table. It holds neither the database's address nor any credential.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Task {
    /// The table.
    pub table: TableName,
    /// The task's memory limit, in bytes.
    pub memory_limit: u64,
    /// The work to do.
    pub work: Work,
}

impl Task {
    /// Creates a task.
    pub fn new(table: TableName, memory_limit: u64, work: Work) -> Self {
        Self { table, memory_limit, work }
    }

    /// Returns the name and version of the function that the worker must have registered, if any.
    pub fn function(&self) -> Option<(&str, u32)> {
        match &self.work {
            Work::Column(task)
                if let Generator::Function { name, version, .. } = &*task.generator =>
            {
                Some((name, *version))
            }
            _ => None,
        }
    }
}

portable! {
    Task => b"FRWK", "the task";
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct TaskMessage {
    #[prost(string, tag = 1)]
    namespace: String,
    #[prost(string, tag = 2)]
    table: String,
    #[prost(uint64, tag = 3)]
    memory_limit: u64,
    #[prost(uint32, tag = 4)]
    kind: u32,
    #[prost(bytes, tag = 5)]
    work: Vec<u8>,
}

impl Wire for Task {
    type Message = TaskMessage;

    fn to_wire(&self) -> TaskMessage {
        let (kind, work) = match &self.work {
            Work::Index(task) => (0, task.to_wire().encode_to_vec()),
            Work::Merge(task) => (1, task.to_wire().encode_to_vec()),
            Work::Compaction(task) => (2, task.to_wire().encode_to_vec()),
            Work::Column(task) => (3, task.to_wire().encode_to_vec()),
        };
        TaskMessage {
            namespace: self.table.namespace().to_owned(),
            table: self.table.table().to_owned(),
            memory_limit: self.memory_limit,
            kind,
            work,
        }
    }

    fn from_wire(
        TaskMessage { namespace, table, memory_limit, kind, work }: TaskMessage,
    ) -> Result<Self, FormatError> {
        fn read<T: Wire>(bytes: &[u8]) -> Result<T, FormatError> {
            T::from_wire(Message::decode(bytes).map_err(FormatError::malformed)?)
        }
        let work = match kind {
            0 => Work::Index(read(&work)?),
            1 => Work::Merge(read(&work)?),
            2 => Work::Compaction(read(&work)?),
            3 => Work::Column(read(&work)?),
            _ => return Err(FormatError::TooNew("an unknown kind of task".to_owned())),
        };
        Ok(Self::new(TableName::new(namespace, table), memory_limit, work))
    }
}
