//! The messages for the database's own log.

use std::sync::Arc;

use prost::{Message, Oneof};

use super::checkpoint::{FeaturesMessage, StampMessage};
use super::definition::DefinitionMessage;
use super::{Record, Wire, unknown};
use crate::{
    Catalog, CatalogChange, CatalogEdit, Features, Flaw, ObjectId, Stamp, TableId, TableName,
    Timestamp,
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
        Self { id: id.get().encode(), ..self }
    }

    fn table_name(&self) -> TableName {
        TableName::new(&self.namespace, &self.name)
    }

    fn table_id(&self) -> Result<TableId, Flaw> {
        u128::decode(&self.id).map(TableId::new)
    }
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct ChangeMessage {
    #[prost(oneof = "Step", tags = "1, 2, 3, 4, 5, 6")]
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
            Self::Undefine(id) => Step::Undefine(id.get().encode()),
        };
        ChangeMessage { step: Some(step) }
    }

    fn from_wire(message: ChangeMessage) -> Result<Self, Flaw> {
        Ok(match message.step.ok_or_else(|| unknown("change"))? {
            Step::RequireFeatures(features) => {
                Self::RequireFeatures(Features::from_wire(features)?)
            }
            Step::AddTable(table) => Self::AddTable(table.table_name(), table.table_id()?),
            Step::DropTable(table) => Self::DropTable(table.table_name()),
            Step::ForgetTable(table) => Self::ForgetTable(table.table_id()?),
            Step::Define(definition) => Self::Define(Arc::from_wire(definition)?),
            Step::Undefine(id) => Self::Undefine(ObjectId::new(u128::decode(&id)?)),
        })
    }
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct EditMessage {
    #[prost(message, optional, tag = 1)]
    stamp: Option<StampMessage>,
    #[prost(message, repeated, tag = 2)]
    changes: Vec<ChangeMessage>,
}

impl Wire for CatalogEdit {
    type Message = EditMessage;

    fn to_wire(&self) -> EditMessage {
        EditMessage {
            stamp: Some(self.stamp.to_wire()),
            changes: self.changes.iter().map(Wire::to_wire).collect(),
        }
    }

    fn from_wire(message: EditMessage) -> Result<Self, Flaw> {
        Ok(Self::new(Stamp::required(message.stamp)?, CatalogChange::each(message.changes)?))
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
}

impl Wire for Catalog {
    type Message = CatalogMessage;

    fn to_wire(&self) -> CatalogMessage {
        let dropped = |(id, at): (&TableId, &Timestamp)| {
            TableMessage { dropped_at: at.get(), ..TableMessage::default() }.with_id(*id)
        };
        CatalogMessage {
            stamp: Some(self.stamp.to_wire()),
            features: Some(self.features.to_wire()),
            tables: self
                .tables()
                .map(|(name, id)| TableMessage::named(name).with_id(*id))
                .collect(),
            dropped: self.dropped.iter().map(dropped).collect(),
            definitions: self.definitions.iter().map(Wire::to_wire).collect(),
        }
    }

    fn from_wire(message: CatalogMessage) -> Result<Self, Flaw> {
        let mut catalog = Self::default();
        catalog.stamp = Stamp::required(message.stamp)?;
        catalog.features.require(&Features::required(message.features)?)?;
        for table in message.tables {
            catalog.add(table.table_name(), table.table_id()?)?;
        }
        for table in message.dropped {
            catalog.dropped.insert(table.table_id()?, Timestamp::new(table.dropped_at));
        }
        catalog.definitions = Arc::each(message.definitions)?;
        Ok(catalog)
    }
}
