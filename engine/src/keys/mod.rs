//! Keys made of a row's values: reading them, comparing them, and guarding them against concurrent writes.
//! Upserts, joins and key constraints share this.

mod guard;
mod reader;
mod table;

pub(crate) use self::guard::{Guard, Guards};
pub(crate) use self::reader::{KeyBatch, KeyReader, key_operands};
pub(crate) use self::table::{KeyTable, RowKeys, typed_like};

/// A write of many keys looks them up only if the table has at least this many times as many rows. Otherwise it is
/// faster to read every key of the table.
pub(crate) const LOOKUP_RATIO: u64 = 32;
