//! The messages for schemas, files, layers and fragments.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema as ArrowSchema};
use arrow::ipc::convert::{IpcSchemaEncoder, try_fb_to_schema};
use arrow::ipc::root_as_schema;
use arrow::ipc::writer::DictionaryTracker;
use bytes::Bytes;
use fragmenta_coverage::{FragmentId, RowList, RowSet};
use prost::Message;

use super::index::IndexMessage;
use super::rules::RulesMessage;
use super::{Record, Wire};
use crate::{DataFile, FieldId, FileRef, FormatError, Fragment, Layer, Partition, Rules, Schema};

#[derive(Clone, PartialEq, Message)]
pub(super) struct SchemaMessage {
    #[prost(bytes, tag = 1)]
    arrow: Vec<u8>,
    #[prost(uint32, repeated, tag = 2)]
    field_ids: Vec<u32>,
    #[prost(uint32, repeated, tag = 3)]
    partition_ids: Vec<u32>,
    #[prost(message, repeated, tag = 4)]
    dropped_indexes: Vec<IndexMessage>,
    #[prost(message, optional, tag = 5)]
    rules: Option<RulesMessage>,
}

impl Wire for Schema {
    type Message = SchemaMessage;

    fn to_wire(&self) -> SchemaMessage {
        SchemaMessage {
            arrow: encode_schema(self.arrow()),
            field_ids: self.ids().iter().map(|id| id.get()).collect(),
            partition_ids: self.partition().iter().map(|id| id.get()).collect(),
            dropped_indexes: self.dropped_indexes().iter().map(Wire::to_wire).collect(),
            rules: (*self.rules() != Rules::default()).then(|| self.rules().to_wire()),
        }
    }

    fn from_wire(message: SchemaMessage) -> Result<Self, FormatError> {
        let schema = Self::from_parts(
            Arc::new(decode_schema(&message.arrow)?),
            message.field_ids.into_iter().map(FieldId::new).collect(),
            message.partition_ids.into_iter().map(FieldId::new).collect(),
        )?;
        let rules = Rules::from_wire(message.rules.unwrap_or_default())?;
        Ok(schema.with_dropped_indexes(Arc::from_each(message.dropped_indexes)?).with_rules(rules))
    }
}

/// Encodes a type as an Arrow schema with one field.
pub(super) fn encode_type(data_type: &DataType) -> Vec<u8> {
    encode_schema(&ArrowSchema::new(vec![Field::new("", data_type.clone(), true)]))
}

pub(super) fn decode_type(bytes: &[u8]) -> Result<DataType, FormatError> {
    let data_type = decode_schema(bytes)?.fields().first().map(|field| field.data_type().clone());
    data_type.ok_or_else(|| FormatError::malformed("a type is missing"))
}

fn encode_schema(schema: &ArrowSchema) -> Vec<u8> {
    let mut dictionaries = DictionaryTracker::new(false);
    let mut encoder = IpcSchemaEncoder::new().with_dictionary_tracker(&mut dictionaries);
    encoder.schema_to_fb(schema).finished_data().to_vec()
}

fn decode_schema(bytes: &[u8]) -> Result<ArrowSchema, FormatError> {
    try_fb_to_schema(root_as_schema(bytes).map_err(FormatError::malformed)?)
        .map_err(FormatError::malformed)
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct FileMessage {
    #[prost(string, optional, tag = 1)]
    base: Option<String>,
    #[prost(string, tag = 2)]
    name: String,
    #[prost(uint64, tag = 3)]
    size: u64,
    #[prost(uint32, tag = 4)]
    tail_size: u32,
    #[prost(fixed32, tag = 5)]
    tail_checksum: u32,
    #[prost(bytes = "bytes", optional, tag = 6)]
    content: Option<Bytes>,
}

impl Wire for FileRef {
    type Message = FileMessage;

    fn to_wire(&self) -> FileMessage {
        let Self { base, name, size, tail_size, tail_checksum, content } = self.clone();
        FileMessage { base, name, size, tail_size, tail_checksum, content }
    }

    fn from_wire(message: FileMessage) -> Result<Self, FormatError> {
        let FileMessage { base, name, size, tail_size, tail_checksum, content } = message;
        Ok(Self { base, name, size, tail_size, tail_checksum, content })
    }
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct DataFileMessage {
    #[prost(message, optional, tag = 1)]
    file: Option<FileMessage>,
    #[prost(uint32, repeated, tag = 2)]
    field_ids: Vec<u32>,
    #[prost(uint32, tag = 3)]
    rows: u32,
    #[prost(uint32, tag = 4)]
    row_bytes: u32,
}

impl Wire for DataFile {
    type Message = DataFileMessage;

    fn to_wire(&self) -> DataFileMessage {
        let field_ids = self.fields.iter().map(|id| id.get()).collect();
        DataFileMessage {
            file: Some(self.file.to_wire()),
            field_ids,
            rows: self.rows,
            row_bytes: self.row_bytes,
        }
    }

    fn from_wire(message: DataFileMessage) -> Result<Self, FormatError> {
        let fields = message.field_ids.into_iter().map(FieldId::new).collect();
        let file = FileRef::required(message.file)?;
        FormatError::ensure(file.base.is_none(), "a layer is outside the database")?;
        Ok(Self::new(file, fields, message.rows, message.row_bytes))
    }
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct LayerMessage {
    #[prost(message, optional, tag = 1)]
    data: Option<DataFileMessage>,
    /// Within a fragment's message, empty means that the layer has exactly the fragment's rows.
    #[prost(bytes, tag = 2)]
    rows: Vec<u8>,
    #[prost(bytes, tag = 3)]
    masked: Vec<u8>,
}

impl LayerMessage {
    fn new(layer: &Layer, implied: Option<&RowList>) -> Self {
        let rows = if implied == Some(&layer.rows) { Vec::new() } else { layer.rows.encode() };
        Self { data: Some(layer.data.to_wire()), rows, masked: layer.masked.encode() }
    }

    fn into_layer(self, implied: Option<&RowList>) -> Result<Layer, FormatError> {
        let rows = match implied {
            Some(rows) if self.rows.is_empty() => rows.clone(),
            _ => RowList::decode(&self.rows)?,
        };
        let data = DataFile::required(self.data)?;
        FormatError::ensure(
            rows.count() == data.rows,
            "a layer's row ids do not match its number of rows",
        )?;
        Ok(Layer { data, rows, masked: RowSet::decode(&self.masked)? })
    }
}

impl Wire for Layer {
    type Message = LayerMessage;

    fn to_wire(&self) -> LayerMessage {
        LayerMessage::new(self, None)
    }

    fn from_wire(message: LayerMessage) -> Result<Self, FormatError> {
        message.into_layer(None)
    }
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct FragmentMessage {
    #[prost(uint32, tag = 1)]
    id: u32,
    #[prost(bytes, tag = 2)]
    partition: Vec<u8>,
    #[prost(bytes, tag = 3)]
    rows: Vec<u8>,
    #[prost(bytes, tag = 4)]
    deleted: Vec<u8>,
    #[prost(message, repeated, tag = 5)]
    layers: Vec<LayerMessage>,
}

impl Wire for Fragment {
    type Message = FragmentMessage;

    fn to_wire(&self) -> FragmentMessage {
        FragmentMessage {
            id: self.id.get(),
            partition: self.partition.tuple().to_vec(),
            rows: self.rows.encode(),
            deleted: self.deleted.encode(),
            layers: self
                .layers
                .iter()
                .map(|layer| LayerMessage::new(layer, Some(&self.rows)))
                .collect(),
        }
    }

    fn from_wire(message: FragmentMessage) -> Result<Self, FormatError> {
        let rows = RowList::decode(&message.rows)?;
        let deleted = RowSet::decode(&message.deleted)?;
        FormatError::ensure(
            deleted.is_subset(rows.set()),
            "a fragment's deleted rows are not all in the fragment",
        )?;
        let layers =
            message.layers.into_iter().map(|layer| layer.into_layer(Some(&rows)).map(Arc::new));
        let layers = layers.collect::<Result<_, _>>()?;
        Ok(Self {
            id: FragmentId::new(message.id),
            partition: Partition::new(message.partition),
            rows,
            deleted,
            layers,
        })
    }
}
