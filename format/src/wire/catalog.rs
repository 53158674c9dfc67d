//! The messages for the database's own log.

use std::sync::Arc;

use bytes::Bytes;
use prost::{Message, Oneof};

use super::definition::{DefinitionMessage, ProgressMessage};
use super::header::{FeaturesMessage, StampMessage};
use super::{Record, Wire, unknown};
use crate::{
    Catalog, CatalogChange, CatalogEdit, CatalogTransaction, DroppedTable, EditBatch, EditBody,
    Features, FormatError, ObjectId, OwnerId, Stamp, TableEdit, TableId, TableName, Timestamp,
    TransactionId,
};

#[derive(Clone, PartialEq, Message)]
struct TableMessage {
    #[prost(string, tag = 1)]
    namespace: String,
    #[prost(string, tag = 2)]
    name: String,
    #[prost(bytes, tag = 3)]
    id: Vec<u8>,
    #[prost(int64, tag = 4)]
    dropped_at: i64,
}

impl TableMessage {
    fn named(name: &TableName) -> Self {
        Self {
            namespace: name.namespace().to_owned(),
            name: name.table().to_owned(),
            ..Self::default()
        }
    }

    fn with_id(self, id: TableId) -> Self {
        Self { id: id.encode(), ..self }
    }

    fn table_name(&self) -> TableName {
        TableName::new(&self.namespace, &self.name)
    }

    fn table_id(&self) -> Result<TableId, FormatError> {
        TableId::decode(&self.id)
    }
}

#[derive(Clone, PartialEq, Message)]
struct VersionMessage {
    #[prost(bytes, tag = 1)]
    table: Vec<u8>,
    #[prost(message, optional, tag = 2)]
    stamp: Option<StampMessage>,
    #[prost(bytes = "bytes", tag = 3)]
    edit: Bytes,
    #[prost(string, optional, tag = 4)]
    file: Option<String>,
}

impl VersionMessage {
    fn new(table: TableId, stamp: Stamp) -> Self {
        Self { table: table.encode(), stamp: Some(stamp.to_wire()), ..Self::default() }
    }

    fn of_edit(edit: &TableEdit) -> Self {
        let version = Self::new(edit.table, edit.stamp);
        match &edit.body {
            EditBody::Inline(bytes) => Self { edit: bytes.clone(), ..version },
            EditBody::File(name) => Self { file: Some(name.clone()), ..version },
        }
    }

    fn version(&self) -> Result<(TableId, Stamp), FormatError> {
        Ok((TableId::decode(&self.table)?, Stamp::required(self.stamp.clone())?))
    }

    fn into_edit(self) -> Result<TableEdit, FormatError> {
        let (table, stamp) = self.version()?;
        let is_in_log_folder = self.file.as_ref().is_none_or(|name| !name.contains(['/', '\\']));
        FormatError::ensure(is_in_log_folder, "it names a file outside the log")?;
        Ok(TableEdit::new(
            table,
            stamp,
            self.file.map_or(EditBody::Inline(self.edit), EditBody::File),
        ))
    }
}

#[derive(Clone, PartialEq, Message)]
struct SequenceMessage {
    #[prost(bytes, tag = 1)]
    table: Vec<u8>,
    #[prost(bytes, tag = 2)]
    id: Vec<u8>,
    #[prost(uint64, tag = 3)]
    taken: u64,
}

impl SequenceMessage {
    fn new(table: TableId, id: ObjectId, taken: u64) -> Self {
        Self { table: table.encode(), id: id.encode(), taken }
    }

    fn ids(&self) -> Result<(TableId, ObjectId), FormatError> {
        Ok((TableId::decode(&self.table)?, ObjectId::decode(&self.id)?))
    }
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct ChangeMessage {
    #[prost(oneof = "Step", tags = "1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12")]
    step: Option<Step>,
}

#[derive(Clone, PartialEq, Oneof)]
enum Step {
    #[prost(message, tag = 1)]
    RequireFeatures(FeaturesMessage),
    #[prost(message, tag = 2)]
    AddTable(TableMessage),
    #[prost(message, tag = 3)]
    DropTable(TableMessage),
    #[prost(message, tag = 4)]
    ForgetTable(TableMessage),
    #[prost(message, tag = 5)]
    Define(DefinitionMessage),
    #[prost(bytes, tag = 6)]
    Undefine(Vec<u8>),
    #[prost(message, tag = 7)]
    EditTable(VersionMessage),
    #[prost(message, tag = 8)]
    SetVersion(VersionMessage),
    #[prost(message, tag = 9)]
    DiscardTable(TableMessage),
    #[prost(fixed64, tag = 10)]
    MarkBackup(u64),
    #[prost(message, tag = 11)]
    SetSequence(SequenceMessage),
    #[prost(message, tag = 12)]
    SetProgress(ProgressMessage),
}

impl Wire for CatalogChange {
    type Message = ChangeMessage;

    fn to_wire(&self) -> ChangeMessage {
        let step = match self {
            Self::RequireFeatures(features) => Step::RequireFeatures(features.to_wire()),
            Self::AddTable(name, id) => Step::AddTable(TableMessage::named(name).with_id(*id)),
            Self::DropTable(name) => Step::DropTable(TableMessage::named(name)),
            Self::ForgetTable(id) => Step::ForgetTable(TableMessage::default().with_id(*id)),
            Self::Define(definition) => Step::Define(definition.to_wire()),
            Self::Undefine(id) => Step::Undefine(id.encode()),
            Self::EditTable(edit) => Step::EditTable(VersionMessage::of_edit(edit)),
            Self::SetVersion(id, stamp) => Step::SetVersion(VersionMessage::new(*id, *stamp)),
            Self::SetSequence(table, id, taken) => {
                Step::SetSequence(SequenceMessage::new(*table, *id, *taken))
            }
            Self::SetProgress(source, progress) => {
                Step::SetProgress(ProgressMessage::new(*source, progress))
            }
            Self::MarkBackup(source) => Step::MarkBackup(source.get()),
            Self::DiscardTable(id) => Step::DiscardTable(TableMessage::default().with_id(*id)),
        };
        ChangeMessage { step: Some(step) }
    }

    fn from_wire(message: ChangeMessage) -> Result<Self, FormatError> {
        Ok(match message.step.ok_or_else(|| unknown("change"))? {
            Step::RequireFeatures(features) => {
                Self::RequireFeatures(Features::from_wire(features)?)
            }
            Step::AddTable(table) => Self::AddTable(table.table_name(), table.table_id()?),
            Step::DropTable(table) => Self::DropTable(table.table_name()),
            Step::ForgetTable(table) => Self::ForgetTable(table.table_id()?),
            Step::Define(definition) => Self::Define(Arc::from_wire(definition)?),
            Step::Undefine(id) => Self::Undefine(ObjectId::decode(&id)?),
            Step::EditTable(edit) => Self::EditTable(Arc::new(edit.into_edit()?)),
            Step::SetVersion(version) => {
                let (id, stamp) = version.version()?;
                Self::SetVersion(id, stamp)
            }
            Step::SetSequence(sequence) => {
                let (table, id) = sequence.ids()?;
                Self::SetSequence(table, id, sequence.taken)
            }
            Step::SetProgress(message) => {
                let (source, progress) = message.into_progress()?;
                Self::SetProgress(source, progress)
            }
            Step::MarkBackup(source) => Self::MarkBackup(OwnerId::new(source)),
            Step::DiscardTable(table) => Self::DiscardTable(table.table_id()?),
        })
    }
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct TransactionMessage {
    #[prost(bytes, tag = 1)]
    id: Vec<u8>,
    #[prost(message, repeated, tag = 2)]
    changes: Vec<ChangeMessage>,
}

impl Wire for CatalogTransaction {
    type Message = TransactionMessage;

    fn to_wire(&self) -> TransactionMessage {
        TransactionMessage {
            id: self.id.encode(),
            changes: self.changes.iter().map(Wire::to_wire).collect(),
        }
    }

    fn from_wire(message: TransactionMessage) -> Result<Self, FormatError> {
        let id = TransactionId::decode(&message.id)?;
        Ok(Self { id, changes: CatalogChange::from_each(message.changes)? })
    }
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct EditMessage {
    #[prost(message, optional, tag = 1)]
    stamp: Option<StampMessage>,
    #[prost(message, repeated, tag = 2)]
    changes: Vec<ChangeMessage>,
    #[prost(bytes, optional, tag = 3)]
    parent: Option<Vec<u8>>,
    #[prost(message, repeated, tag = 4)]
    transactions: Vec<TransactionMessage>,
}

impl Wire for CatalogEdit {
    type Message = EditMessage;

    fn to_wire(&self) -> EditMessage {
        EditMessage {
            stamp: Some(self.stamp.to_wire()),
            changes: self.changes.iter().map(Wire::to_wire).collect(),
            parent: self.parent.map(|id| id.encode()),
            transactions: self.transactions.iter().map(Wire::to_wire).collect(),
        }
    }

    fn from_wire(message: EditMessage) -> Result<Self, FormatError> {
        Ok(Self {
            stamp: Stamp::required(message.stamp)?,
            parent: message.parent.map(|id| TransactionId::decode(&id)).transpose()?,
            changes: CatalogChange::from_each(message.changes)?,
            transactions: CatalogTransaction::from_each(message.transactions)?,
        })
    }
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct BatchMessage {
    #[prost(bytes = "bytes", repeated, tag = 1)]
    edits: Vec<Bytes>,
}

impl Wire for EditBatch {
    type Message = BatchMessage;

    fn to_wire(&self) -> BatchMessage {
        BatchMessage { edits: self.0.clone() }
    }

    fn from_wire(message: BatchMessage) -> Result<Self, FormatError> {
        Ok(Self(message.edits))
    }
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct CatalogMessage {
    #[prost(message, optional, tag = 1)]
    stamp: Option<StampMessage>,
    #[prost(message, optional, tag = 2)]
    features: Option<FeaturesMessage>,
    #[prost(message, repeated, tag = 3)]
    tables: Vec<TableMessage>,
    #[prost(message, repeated, tag = 4)]
    dropped: Vec<TableMessage>,
    #[prost(message, repeated, tag = 5)]
    definitions: Vec<DefinitionMessage>,
    #[prost(message, repeated, tag = 6)]
    versions: Vec<VersionMessage>,
    #[prost(bytes, repeated, tag = 7)]
    discarded: Vec<Vec<u8>>,
    #[prost(message, repeated, tag = 8)]
    remembered: Vec<StampMessage>,
    #[prost(fixed64, optional, tag = 9)]
    backup_of: Option<u64>,
    #[prost(message, repeated, tag = 10)]
    sequences: Vec<SequenceMessage>,
    #[prost(message, repeated, tag = 11)]
    progress: Vec<ProgressMessage>,
}

/// A checkpoint stores no edits, so call [`Catalog::mark_copied`] before encoding a catalog.
impl Wire for Catalog {
    type Message = CatalogMessage;

    fn to_wire(&self) -> CatalogMessage {
        let dropped = |(id, table): (&TableId, &DroppedTable)| {
            let named = table.name.as_ref().map(TableMessage::named).unwrap_or_default();
            TableMessage { dropped_at: table.at.get(), ..named }.with_id(*id)
        };
        let remembered = self.remembered.iter().map(|&(version, transaction)| {
            Stamp { version, transaction, ..Stamp::default() }.to_wire()
        });
        CatalogMessage {
            stamp: Some(self.stamp.to_wire()),
            features: Some(self.features.to_wire()),
            tables: self
                .tables()
                .map(|(name, id)| TableMessage::named(name).with_id(*id))
                .collect(),
            dropped: self.dropped.iter().map(dropped).collect(),
            definitions: self.definitions.iter().map(Wire::to_wire).collect(),
            versions: self
                .copied
                .iter()
                .map(|(id, stamp)| VersionMessage::new(*id, *stamp))
                .collect(),
            discarded: self.discarded.iter().map(|id| id.encode()).collect(),
            remembered: remembered.collect(),
            backup_of: self.backup_of.map(OwnerId::get),
            progress: self
                .progress
                .iter()
                .map(|(source, progress)| ProgressMessage::new(*source, progress))
                .collect(),
            sequences: self
                .sequences
                .iter()
                .map(|((table, id), taken)| SequenceMessage::new(*table, *id, *taken))
                .collect(),
        }
    }

    fn from_wire(message: CatalogMessage) -> Result<Self, FormatError> {
        let mut catalog = Self::default();
        catalog.stamp = Stamp::required(message.stamp)?;
        catalog.features.require(&Features::required(message.features)?)?;
        for table in message.tables {
            catalog.add(table.table_name(), table.table_id()?)?;
        }
        let dropped = message.dropped.iter().map(|table| {
            let name = (!table.name.is_empty()).then(|| table.table_name());
            Ok((table.table_id()?, DroppedTable { name, at: Timestamp::new(table.dropped_at) }))
        });
        let versions = message.versions.iter().map(VersionMessage::version);
        let discarded = message.discarded.iter().map(|id| TableId::decode(id));
        let remembered = Stamp::from_each(message.remembered)?.into_iter();
        catalog.dropped = Arc::new(dropped.collect::<Result<_, FormatError>>()?);
        catalog.definitions = Arc::new(Arc::from_each(message.definitions)?);
        catalog.backup_of = message.backup_of.map(OwnerId::new);
        let sequences =
            message.sequences.iter().map(|sequence| Ok((sequence.ids()?, sequence.taken)));
        catalog.sequences = Arc::new(sequences.collect::<Result<_, FormatError>>()?);
        let progress = message.progress.into_iter().map(ProgressMessage::into_progress);
        catalog.progress = Arc::new(progress.collect::<Result<_, _>>()?);
        catalog.copied = Arc::new(versions.collect::<Result<_, _>>()?);
        catalog.discarded = Arc::new(discarded.collect::<Result<_, _>>()?);
        catalog.remembered =
            Arc::new(remembered.map(|stamp| (stamp.version, stamp.transaction)).collect());
        Ok(catalog)
    }
}
