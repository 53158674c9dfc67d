//! The requests that a [`TestStore`](crate::TestStore) records, and the faults that it can inject into them.

use std::ops::Range;

/// The kinds of request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verb {
    /// A read of a whole file, of a range, or of a file's size.
    Read,
    /// The call that finishes an upload.
    Upload,
    /// A sync of one file.
    Sync,
    /// A put-if-absent.
    Put,
    /// A listing of any kind.
    List,
    /// A deletion of a file or a folder.
    Delete,
}

/// One request to a store.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Request {
    /// The kind of request.
    pub verb: Verb,
    /// The file or folder.
    pub path: String,
    /// The bytes that an upload or a put writes, or that a ranged read asks for. Empty for other requests.
    pub range: Range<u64>,
}

impl Request {
    /// Whether the request puts an entry into a log. A commit takes effect with that put.
    pub fn is_commit(&self) -> bool {
        self.verb == Verb::Put && self.path.ends_with(".edit")
    }
}

/// The ways that a request can fail. The caller gets the same error for all but [`Refuse`](Self::Refuse).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// The request has no effect.
    Fail,
    /// Like [`Fail`](Self::Fail), but a put reports that it stored nothing, with `StoreError::NotWritten`.
    Refuse,
    /// The request takes effect although it reports an error. What it wrote is not yet durable.
    LandThenFail,
    /// A put takes effect later, when the test calls [`land_late_puts`](crate::TestStore::land_late_puts).
    /// Any other request has no effect.
    LandLate,
    /// The request and all later requests of this client fail, as if its process had died.
    Die,
}
