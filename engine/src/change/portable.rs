//! Sending a prepared update or delete to the process that commits it.

use std::sync::Arc;

use fragmenta_commit::{Action, NewFragment};
use fragmenta_coverage::{FragmentId, RowSet};
use fragmenta_format::{FieldId, FormatError, Layer, Record, Schema, seal, unseal};
use fragmenta_planner::Origin;
use prost::{Message, Oneof};

use crate::{Error, Pending, Result, StagedRows, Table};

const MAGIC: &[u8; 4] = b"FRPC";

impl Pending {
    /// Makes the change's files durable, and returns bytes from which any process can
    /// [restore](Table::restore_changes) it.
    ///
    /// Only deletes, updates and new columns can be sent. [Stage](Table::stage) new rows instead.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let (table, manifest) = (&self.snapshot.table, self.snapshot.manifest());
        if self.guard.is_some() {
            return Err(Error::unsupported("sending a change that guards keys to another process"));
        }
        let mut origin = table.origin(manifest);
        origin.transaction = self.id;
        let encode =
            |action| Ok(ActionMessage { kind: Some(encode(action, origin, manifest.schema())?) });
        let message = ChangeMessage {
            origin: origin.to_bytes(),
            actions: self.actions.iter().map(encode).collect::<Result<_>>()?,
            read_fields: self.read_fields.iter().map(|field| field.get()).collect(),
        };
        let written = table.transaction(manifest.version(), "update", self.actions.clone());
        table.folder().sync(written.files())?;
        Ok(seal(MAGIC, &message.encode_to_vec()))
    }
}

impl Table {
    /// Restores the changes that [`Pending::to_bytes`] wrote. A change that is given twice is returned once.
    pub fn restore_changes<'a>(
        &self,
        changes: impl IntoIterator<Item = &'a [u8]>,
    ) -> Result<Vec<Pending>> {
        let damaged = |error: FormatError| error.in_file("the change");
        let mut restored: Vec<Pending> = Vec::new();
        for bytes in changes {
            let message = unseal(MAGIC, bytes)
                .and_then(|bytes| ChangeMessage::decode(bytes).map_err(FormatError::malformed))
                .map_err(damaged)?;
            let origin = Origin::from_bytes(&message.origin)?;
            self.check_origin(&origin)?;
            if restored.iter().any(|other| other.id == origin.transaction) {
                continue;
            }
            let read = match restored.last() {
                Some(last) if last.snapshot.version() == origin.version => last.snapshot.clone(),
                _ => self.pinned(&origin)?,
            };
            let actions = message.actions.into_iter().map(|action| {
                let kind =
                    action.kind.ok_or_else(|| FormatError::TooNew("an action".to_owned()))?;
                decode(kind, read.manifest().schema())
            });
            let actions = actions.collect::<Result<_, _>>().map_err(damaged)?;
            restored.push(Pending {
                id: origin.transaction,
                read_fields: message.read_fields.into_iter().map(FieldId::new).collect(),
                ..Pending::new(&read, actions)
            });
        }
        Ok(restored)
    }
}

#[derive(Clone, PartialEq, Message)]
struct ChangeMessage {
    #[prost(bytes, tag = 1)]
    origin: Vec<u8>,
    #[prost(message, repeated, tag = 2)]
    actions: Vec<ActionMessage>,
    #[prost(uint32, repeated, tag = 3)]
    read_fields: Vec<u32>,
}

#[derive(Clone, PartialEq, Message)]
struct ActionMessage {
    #[prost(oneof = "Kind", tags = "1, 2, 3, 4, 5")]
    kind: Option<Kind>,
}

#[derive(Clone, PartialEq, Oneof)]
enum Kind {
    #[prost(bytes, tag = 1)]
    Delete(Vec<u8>),
    /// The table's schema with the new columns.
    #[prost(bytes, tag = 2)]
    AddColumns(Vec<u8>),
    #[prost(message, tag = 3)]
    Write(WriteMessage),
    #[prost(message, tag = 4)]
    Fold(FoldMessage),
    #[prost(message, tag = 5)]
    Move(MoveMessage),
}

#[derive(Clone, PartialEq, Message)]
struct WriteMessage {
    #[prost(bytes, tag = 1)]
    layer: Vec<u8>,
    #[prost(btree_map = "uint32, bytes", tag = 2)]
    unchanged: std::collections::BTreeMap<u32, Vec<u8>>,
}

#[derive(Clone, PartialEq, Message)]
struct FoldMessage {
    #[prost(uint32, tag = 1)]
    fragment: u32,
    #[prost(string, repeated, tag = 2)]
    removed: Vec<String>,
    #[prost(bytes, tag = 3)]
    layer: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
struct MoveMessage {
    #[prost(bytes, tag = 1)]
    rows: Vec<u8>,
    #[prost(uint32, repeated, tag = 2)]
    fields: Vec<u32>,
    /// The new files, as [`StagedRows`].
    #[prost(bytes, tag = 3)]
    files: Vec<u8>,
    #[prost(message, repeated, tag = 4)]
    current: Vec<CurrentMessage>,
}

#[derive(Clone, PartialEq, Message)]
struct CurrentMessage {
    #[prost(uint32, tag = 1)]
    field: u32,
    #[prost(uint64, repeated, tag = 2)]
    positions: Vec<u64>,
}

/// `schema` is that of the version that the action was prepared on.
fn encode(action: &Action, origin: Origin, schema: &Schema) -> Result<Kind> {
    Ok(match action {
        Action::Delete(rows) => Kind::Delete(rows.encode()),
        Action::AddColumns(added) => {
            let old = schema.columns().map(|(id, field)| (id, field.clone()));
            Kind::AddColumns(schema.with_columns(old.chain(added.clone()).collect())?.encode())
        }
        Action::Write { layer, unchanged } => Kind::Write(WriteMessage {
            layer: layer.encode(),
            unchanged: unchanged.iter().map(|(field, rows)| (field.get(), rows.encode())).collect(),
        }),
        Action::Fold { fragment, removed, layer } => Kind::Fold(FoldMessage {
            fragment: fragment.get(),
            removed: removed.clone(),
            layer: layer.encode(),
        }),
        Action::Move { rows, fields, files, current } => Kind::Move(MoveMessage {
            rows: rows.encode(),
            fields: fields.iter().map(|field| field.get()).collect(),
            files: {
                let files = files.iter().map(|new| (new.partition.clone(), new.data.clone()));
                StagedRows::new(origin, files.collect()).to_bytes()
            },
            current: Vec::from_iter(current.iter().map(|(field, positions)| CurrentMessage {
                field: field.get(),
                positions: positions.clone(),
            })),
        }),
        _ => return Err(Error::unsupported("sending this kind of change to another process")),
    })
}

fn decode(kind: Kind, schema: &Schema) -> Result<Action, FormatError> {
    let layer = |bytes: &[u8]| Layer::decode(bytes).map(Arc::new);
    Ok(match kind {
        Kind::Delete(rows) => Action::Delete(RowSet::decode(&rows)?),
        Kind::AddColumns(wider) => {
            let wider = Schema::decode(&wider)?;
            let added = wider.columns().skip(schema.ids().len());
            Action::AddColumns(added.map(|(id, field)| (id, field.clone())).collect())
        }
        Kind::Write(write) => Action::Write {
            layer: layer(&write.layer)?,
            unchanged: (write.unchanged.into_iter())
                .map(|(field, rows)| Ok((FieldId::new(field), RowSet::decode(&rows)?)))
                .collect::<Result<_, FormatError>>()?,
        },
        Kind::Fold(fold) => Action::Fold {
            fragment: FragmentId::new(fold.fragment),
            removed: fold.removed,
            layer: layer(&fold.layer)?,
        },
        Kind::Move(MoveMessage { rows, fields, files, current }) => Action::Move {
            rows: RowSet::decode(&rows)?,
            fields: fields.into_iter().map(FieldId::new).collect(),
            files: {
                let files = StagedRows::from_bytes(&files).map_err(FormatError::malformed)?.files;
                files
                    .into_iter()
                    .map(|(partition, data)| NewFragment::new(partition, data))
                    .collect()
            },
            current: current.into_iter().map(|of| (FieldId::new(of.field), of.positions)).collect(),
        },
    })
}
