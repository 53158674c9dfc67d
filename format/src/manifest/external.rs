//! Segments outside the database, which a copy of the database also points to.

use std::sync::Arc;

use crate::{FileRef, Manifest, SegmentVersions};

impl Manifest {
    /// The same version for a reader, in which the segments that `is_unusable` picks cover nothing.
    /// They get versions that no release reads, so the result must never be stored.
    pub fn distrusting(self: Arc<Self>, is_unusable: impl Fn(&FileRef) -> bool) -> Arc<Self> {
        let unreadable = SegmentVersions::new(u32::MAX, u32::MAX);
        let mut seen = self.clone();
        for (index, own) in self.indexes.iter().enumerate() {
            for (at, segment) in own.segments.iter().enumerate() {
                if is_unusable(&segment.file) {
                    let index = Arc::make_mut(&mut Arc::make_mut(&mut seen).indexes[index]);
                    Arc::make_mut(&mut index.segments[at]).versions = unreadable;
                }
            }
        }
        seen
    }
}
