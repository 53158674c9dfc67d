//! Parses the replication stream: its frames, and version 1 of the messages of the plugin `pgoutput`.

use bytes::Bytes;
use fragmenta::Timestamp;
use fragmenta_postgres::error::{Failure, Result};
use fragmenta_postgres::{EPOCH_MICROS, Fields};

/// One value of a changed row.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Cell {
    Null,
    /// A large value that the update left as it was, and that the log does not repeat.
    Unchanged,
    Text(Bytes),
}

/// The columns that the next changes of a table have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Relation {
    pub(crate) oid: u32,
    /// Each column's name, and whether it is part of the replica identity.
    pub(crate) columns: Vec<(String, bool)>,
}

/// A change to one row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Change {
    Insert(Vec<Cell>),
    /// `old` is absent if the row's identity is as in `new`.
    Update {
        old: Option<Vec<Cell>>,
        new: Vec<Cell>,
    },
    Delete(Vec<Cell>),
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Event {
    /// Starts the transaction whose commit is at `position`.
    Begin {
        position: u64,
    },
    /// Ends a transaction. `end` is the position after its commit.
    Commit {
        end: u64,
        time: Timestamp,
    },
    Relation(Relation),
    Change(u32, Change),
    Truncate(Vec<u32>),
    /// Says that every transaction that committed before `end` has been sent. Unless it wants a reply, that is all
    /// that the server had at `time`.
    Keepalive {
        end: u64,
        time: Timestamp,
        wants_reply: bool,
    },
    /// A message about a type or an origin, which changes no row.
    Other,
}

pub(crate) fn parse(frame: &Bytes) -> Result<Event> {
    let mut reader = Reader { frame, fields: Fields::new(frame) };
    match reader.byte()? {
        b'k' => Ok(Event::Keepalive {
            end: reader.position()?,
            time: reader.time()?,
            wants_reply: reader.byte()? != 0,
        }),
        b'w' => reader.fields.bytes(24).and_then(|_positions_and_time| reader.message()),
        other => Err(unknown(other)),
    }
}

fn unknown(kind: u8) -> Failure {
    Failure::protocol(format!("the tag '{}' is unknown", kind.escape_ascii()))
}

struct Reader<'a> {
    frame: &'a Bytes,
    fields: Fields<'a>,
}

impl Reader<'_> {
    fn message(&mut self) -> Result<Event> {
        Ok(match self.byte()? {
            b'B' => Event::Begin { position: self.position()? },
            b'C' => {
                let (_flags, _start, end) = (self.byte()?, self.position()?, self.position()?);
                Event::Commit { end, time: self.time()? }
            }
            b'R' => {
                let (oid, _schema, _name, _identity) =
                    (self.oid()?, self.fields.name()?, self.fields.name()?, self.byte()?);
                let columns = (0..self.fields.int16()?).map(|_| {
                    let (flags, name, _type_and_modifier) =
                        (self.byte()?, self.fields.name()?, self.fields.int64()?);
                    Ok((name, flags & 1 == 1))
                });
                Event::Relation(Relation { oid, columns: columns.collect::<Result<_>>()? })
            }
            b'I' => Event::Change(self.oid()?, Change::Insert(self.row()?.1)),
            b'D' => Event::Change(self.oid()?, Change::Delete(self.row()?.1)),
            b'U' => Event::Change(
                self.oid()?,
                match self.row()? {
                    (b'N', new) => Change::Update { old: None, new },
                    (_, old) => Change::Update { old: Some(old), new: self.row()?.1 },
                },
            ),
            b'T' => {
                let (count, _options) = (self.fields.int32()?, self.byte()?);
                Event::Truncate((0..count).map(|_| self.oid()).collect::<Result<_>>()?)
            }
            b'Y' | b'O' => Event::Other,
            other => return Err(unknown(other)),
        })
    }

    /// Reads a row, and the tag before it that says whether it is the old or the new one.
    fn row(&mut self) -> Result<(u8, Vec<Cell>)> {
        let (tag, count) = (self.byte()?, self.fields.int16()?);
        let cells = (0..count).map(|_| match self.byte()? {
            b'n' => Ok(Cell::Null),
            b'u' => Ok(Cell::Unchanged),
            b't' => Ok(self
                .fields
                .value()?
                .map_or(Cell::Null, |text| Cell::Text(self.frame.slice_ref(text)))),
            other => Err(unknown(other)),
        });
        Ok((tag, cells.collect::<Result<_>>()?))
    }

    fn byte(&mut self) -> Result<u8> {
        self.fields.array().map(u8::from_be_bytes)
    }

    fn oid(&mut self) -> Result<u32> {
        self.fields.array().map(u32::from_be_bytes)
    }

    fn position(&mut self) -> Result<u64> {
        self.fields.array().map(u64::from_be_bytes)
    }

    fn time(&mut self) -> Result<Timestamp> {
        Ok(Timestamp::new(self.fields.int64()?.saturating_add(EPOCH_MICROS)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_that_is_cut_or_damaged_never_panics() {
        let messages: [&[u8]; 3] = [
            b"R\0\0\0\x07public\0t\0d\0\x01\x01id\0\0\0\0\x17\xff\xff\xff\xff",
            b"U\0\0\0\x07K\0\x02t\0\0\0\x011nN\0\x02t\0\0\0\x012u",
            b"T\0\0\0\x01\0\0\0\0\x07",
        ];
        for message in messages {
            let frame = [&b"w"[..], &[0; 24], message].concat();
            assert!(parse(&frame.clone().into()).is_ok());
            for at in 0..frame.len() {
                assert!(parse(&frame[..at].to_vec().into()).is_err());
                for byte in 0..=255 {
                    let mut damaged = frame.clone();
                    damaged[at] = byte;
                    drop(parse(&damaged.into()));
                }
            }
        }
    }
}
