//! Feeds a build.

use std::sync::Arc;

use fragmenta_coverage::RowSet;
use fragmenta_filter::Keys;
use fragmenta_format::{Error, Fragment, IndexDefinition, IndexKey, Result, Schema};
use fragmenta_indexes::KeySource;

use crate::pages::Purpose;
use crate::piece::Piece;
use crate::{Column, Files};

/// An index's keys for some rows, in order of row id. It reads those rows' pages of the key's column, and no others.
#[derive(Debug)]
pub struct SegmentKeys {
    files: Files,
    column: Column,
    pieces: Vec<Piece>,
}

impl SegmentKeys {
    /// The keys of the rows in `sources`, which come in order of row id.
    pub fn new(
        files: &Files,
        schema: &Schema,
        definition: &IndexDefinition,
        sources: &[(Arc<Fragment>, RowSet)],
    ) -> Result<Self> {
        let key = match definition.keys[..] {
            [IndexKey::Column(id)] => schema.by_id(id).map(|field| Column::stored(id, field)),
            _ => None,
        };
        let column = key
            .ok_or_else(|| Error::unsupported(format!("the key of index '{}'", definition.name)))?;
        if !sources.windows(2).all(|pair| pair[0].1.last() < pair[1].1.first()) {
            return Err(Error::unsupported("a segment over fragments whose row ids interleave"));
        }
        let pieces =
            sources.iter().flat_map(|(fragment, rows)| Piece::cut(fragment, rows)).collect();
        Ok(Self { files: files.clone(), column, pieces })
    }
}

impl KeySource for SegmentKeys {
    fn lengths(&self) -> Vec<u32> {
        self.pieces.iter().map(|piece| piece.len() as u32).collect()
    }

    fn read(&self, part: usize) -> Result<Keys> {
        Keys::encode(&self.files.read(&self.pieces[part], &self.column, Purpose::Keys)?)
            .map_err(Error::invalid)
    }
}
