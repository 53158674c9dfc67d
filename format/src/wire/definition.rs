//! The messages for definitions, and for the progress of a source.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use prost::Message;

use super::table::{decode_type, encode_type};
use super::{Record, Wire, unknown};
use crate::{
    Definition, Dependency, FieldId, FormatError, Lineage, Object, ObjectId, SeenColumn,
    SourceProgress, TableName, Timestamp, Version,
};

#[derive(Clone, PartialEq, Message)]
pub(super) struct ObjectMessage {
    #[prost(uint32, tag = 1)]
    kind: u32,
    #[prost(string, tag = 2)]
    namespace: String,
    #[prost(string, tag = 3)]
    table: String,
    #[prost(string, tag = 4)]
    name: String,
}

impl Wire for Object {
    type Message = ObjectMessage;

    fn to_wire(&self) -> ObjectMessage {
        let none = TableName::new("", "");
        let (kind, table, name) = match self {
            Self::Table(table) => (0, table, ""),
            Self::View(table) => (1, table, ""),
            Self::MaterializedView(table) => (2, table, ""),
            Self::Arrangement(table, name) => (3, table, name.as_str()),
            Self::Cluster(name) => (4, &none, name.as_str()),
            Self::Namespace(name) => (5, &none, name.as_str()),
            Self::Connection(name) => (6, &none, name.as_str()),
            Self::Source(name) => (7, &none, name.as_str()),
        };
        ObjectMessage {
            kind,
            namespace: table.namespace().to_owned(),
            table: table.table().to_owned(),
            name: name.to_owned(),
        }
    }

    fn from_wire(
        ObjectMessage { kind, namespace, table, name }: ObjectMessage,
    ) -> Result<Self, FormatError> {
        let table = TableName::new(namespace, table);
        Ok(match kind {
            0 => Self::Table(table),
            1 => Self::View(table),
            2 => Self::MaterializedView(table),
            3 => Self::Arrangement(table, name),
            4 => Self::Cluster(name),
            5 => Self::Namespace(name),
            6 => Self::Connection(name),
            7 => Self::Source(name),
            _ => return Err(unknown("object")),
        })
    }
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct ColumnMessage {
    #[prost(uint32, tag = 1)]
    field_id: u32,
    #[prost(string, tag = 2)]
    name: String,
    #[prost(bool, tag = 3)]
    is_read: bool,
    #[prost(bytes, optional, tag = 4)]
    data_type: Option<Vec<u8>>,
}

impl Wire for SeenColumn {
    type Message = ColumnMessage;

    fn to_wire(&self) -> ColumnMessage {
        let Self { field, name, is_read, data_type } = self.clone();
        let data_type = data_type.as_ref().map(encode_type);
        ColumnMessage { field_id: field.get(), name, is_read, data_type }
    }

    fn from_wire(message: ColumnMessage) -> Result<Self, FormatError> {
        let ColumnMessage { field_id, name, is_read, data_type } = message;
        let data_type = data_type.as_deref().map(decode_type).transpose()?;
        Ok(Self { field: FieldId::new(field_id), name, is_read, data_type })
    }
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct DependencyMessage {
    #[prost(message, optional, tag = 1)]
    object: Option<ObjectMessage>,
    #[prost(bytes, tag = 2)]
    id: Vec<u8>,
    #[prost(message, repeated, tag = 3)]
    columns: Vec<ColumnMessage>,
    #[prost(message, optional, tag = 4)]
    written: Option<ObjectMessage>,
}

impl Wire for Dependency {
    type Message = DependencyMessage;

    fn to_wire(&self) -> DependencyMessage {
        DependencyMessage {
            object: Some(self.object.to_wire()),
            id: self.id.encode(),
            columns: self.columns.iter().map(Wire::to_wire).collect(),
            written: self.written.clone().map(|name| Object::Table(name).to_wire()),
        }
    }

    fn from_wire(
        DependencyMessage { object, id, columns, written }: DependencyMessage,
    ) -> Result<Self, FormatError> {
        Ok(Self {
            object: Object::required(object)?,
            id: ObjectId::decode(&id)?,
            columns: SeenColumn::from_each(columns)?,
            written: written.map(|name| TableName::new(name.namespace, name.table)),
        })
    }
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct DefinitionMessage {
    #[prost(bytes, tag = 1)]
    id: Vec<u8>,
    #[prost(message, optional, tag = 2)]
    object: Option<ObjectMessage>,
    #[prost(string, tag = 3)]
    query: String,
    #[prost(string, tag = 4)]
    namespace: String,
    #[prost(string, repeated, tag = 5)]
    columns: Vec<String>,
    #[prost(string, repeated, tag = 6)]
    keys: Vec<String>,
    #[prost(uint32, tag = 7)]
    semantics: u32,
    #[prost(message, repeated, tag = 8)]
    dependencies: Vec<DependencyMessage>,
    #[prost(uint64, optional, tag = 9)]
    refresh_millis: Option<u64>,
    #[prost(uint64, optional, tag = 10)]
    memory_bytes: Option<u64>,
    #[prost(message, repeated, tag = 11)]
    earlier_widths: Vec<WidthMessage>,
    #[prost(uint64, optional, tag = 12)]
    retained_millis: Option<u64>,
    #[prost(btree_map = "string, string", tag = 13)]
    options: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq, Message)]
struct WidthMessage {
    #[prost(bytes, tag = 1)]
    id: Vec<u8>,
    #[prost(uint32, tag = 2)]
    columns: u32,
}

impl Wire for Definition {
    type Message = DefinitionMessage;

    fn to_wire(&self) -> DefinitionMessage {
        let width =
            |(id, columns): (&ObjectId, &u32)| WidthMessage { id: id.encode(), columns: *columns };
        let millis = |time: Duration| time.as_millis().try_into().unwrap_or(u64::MAX);
        DefinitionMessage {
            id: self.id.encode(),
            object: Some(self.object.to_wire()),
            query: self.query.clone(),
            namespace: self.namespace.clone(),
            columns: self.columns.clone(),
            keys: self.keys.clone(),
            semantics: self.semantics,
            dependencies: self.dependencies.iter().map(Wire::to_wire).collect(),
            refresh_millis: self.refresh_every.map(millis),
            retained_millis: self.retains.map(millis),
            options: self.options.clone(),
            memory_bytes: self.memory_bytes,
            earlier_widths: self.earlier_widths.iter().map(width).collect(),
        }
    }

    fn from_wire(message: DefinitionMessage) -> Result<Self, FormatError> {
        let width = |WidthMessage { id, columns }| Ok((ObjectId::decode(&id)?, columns));
        Ok(Self {
            id: ObjectId::decode(&message.id)?,
            object: Object::required(message.object)?,
            query: message.query,
            namespace: message.namespace,
            columns: message.columns,
            keys: message.keys,
            semantics: message.semantics,
            dependencies: Dependency::from_each(message.dependencies)?,
            refresh_every: message.refresh_millis.map(Duration::from_millis),
            memory_bytes: message.memory_bytes,
            retains: message.retained_millis.map(Duration::from_millis),
            options: message.options,
            earlier_widths: message
                .earlier_widths
                .into_iter()
                .map(width)
                .collect::<Result<_, FormatError>>()?,
        })
    }
}

#[derive(Clone, PartialEq, Message)]
struct SourceMessage {
    #[prost(bytes, tag = 1)]
    id: Vec<u8>,
    #[prost(uint64, tag = 2)]
    version: u64,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct LineageMessage {
    #[prost(message, repeated, tag = 1)]
    sources: Vec<SourceMessage>,
}

impl Wire for Lineage {
    type Message = LineageMessage;

    fn to_wire(&self) -> LineageMessage {
        let sources = self
            .iter()
            .map(|(id, version)| SourceMessage { id: id.encode(), version: version.get() });
        LineageMessage { sources: sources.collect() }
    }

    fn from_wire(message: LineageMessage) -> Result<Self, FormatError> {
        let sources = message.sources.into_iter();
        sources
            .map(|source| Ok((ObjectId::decode(&source.id)?, Version::new(source.version))))
            .collect()
    }
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct ProgressMessage {
    #[prost(bytes, tag = 1)]
    source: Vec<u8>,
    #[prost(uint64, tag = 2)]
    revision: u64,
    #[prost(bytes, repeated, tag = 3)]
    tables: Vec<Vec<u8>>,
    #[prost(string, tag = 4)]
    slot: String,
    #[prost(uint64, optional, tag = 5)]
    position: Option<u64>,
    #[prost(string, tag = 6)]
    timeline: String,
    #[prost(int64, optional, tag = 7)]
    current_at: Option<i64>,
    #[prost(string, optional, tag = 8)]
    error: Option<String>,
    #[prost(bool, tag = 9)]
    is_paused: bool,
}

impl ProgressMessage {
    pub(super) fn new(source: ObjectId, progress: &SourceProgress) -> Self {
        Self {
            source: source.encode(),
            revision: progress.revision,
            tables: progress.tables.iter().map(|id| id.encode()).collect(),
            slot: progress.slot.clone(),
            position: progress.position,
            timeline: progress.timeline.clone(),
            current_at: progress.current_at.map(Timestamp::get),
            error: progress.error.clone(),
            is_paused: progress.is_paused,
        }
    }

    pub(super) fn into_progress(self) -> Result<(ObjectId, Arc<SourceProgress>), FormatError> {
        let progress = SourceProgress {
            revision: self.revision,
            tables: self.tables.iter().map(|id| ObjectId::decode(id)).collect::<Result<_, _>>()?,
            slot: self.slot,
            position: self.position,
            timeline: self.timeline,
            current_at: self.current_at.map(Timestamp::new),
            error: self.error,
            is_paused: self.is_paused,
        };
        Ok((ObjectId::decode(&self.source)?, Arc::new(progress)))
    }
}
