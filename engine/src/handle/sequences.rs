//! The numbers that a process has reserved for identity columns, so that most writes need no commit to get theirs.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use fragmenta_format::ObjectId;

/// For each sequence, the positions that this process has taken from the log and not used yet.
pub(crate) type Sequences = Mutex<HashMap<ObjectId, Arc<Mutex<ReservedRange>>>>;

/// The unused positions of one sequence.
#[derive(Debug, Default)]
pub(crate) struct ReservedRange {
    pub(crate) unused: Range<u64>,
    /// How often this process has taken positions.
    pub(crate) refills: u32,
}
