//! Keys made of a row's values: reading them, comparing them, and guarding them against concurrent writes.
//! Upserts, joins and key constraints share this.

mod guard;
mod reader;
mod table;

pub(crate) use self::guard::{Guard, Guards};
pub(crate) use self::reader::{KeyBatch, KeyReader};
pub(crate) use self::table::{KeyTable, RowKeys, typed_like};
