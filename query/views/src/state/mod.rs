//! The indexes that change rules keep between refreshes.
//!
//! An [`Index`] is an ordered multiset of byte strings, called entries. A [`Codec`] encodes rows as entries that sort
//! as the rows do, so the rows with a key are a range of entries.
//!
//! The index is a log-structured merge tree whose entries have weights. A refresh sorts its delta in a [`Buffer`], and
//! adds the result as a new *run*, without reading or changing the older runs. A read merges the runs, and adds up
//! each entry's weights. Runs of similar size are merged after the refresh, so there are only logarithmically many.

mod buffer;
mod codec;
mod entries;
mod files;
mod index;
mod integers;
mod page;
mod reader;
mod run;
#[cfg(test)]
mod tests;

pub(crate) use self::buffer::Buffer;
pub(crate) use self::codec::{ASCENDING, Codec, map_floats};
pub(crate) use self::entries::{Entries, PREFIX_END, Ranges, Weighted};
pub(crate) use self::files::{ENCODING, load, save};
pub(crate) use self::index::{Index, Runs};
pub(crate) use self::integers::{read_integer, write_integer};
pub(crate) use self::reader::Reader;
