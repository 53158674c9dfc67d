//! Hides segments that a reader must not use.
//!
//! A copy of a database refers to the same external segments as the original, which may delete
//! them.

use std::sync::Arc;

use crate::{FileRef, Manifest, SegmentVersions};

impl Manifest {
    /// Returns a manifest for reading, in which the segments selected by `is_unusable` cover no
    /// rows. Those segments get versions that no release supports, so the result must never be
    /// stored.
    pub fn distrusting(self: Arc<Self>, is_unusable: impl Fn(&FileRef) -> bool) -> Arc<Self> {
        let unreadable = SegmentVersions::new(u32::MAX, u32::MAX);
        let mut visible = self.clone();
        for (index_position, index) in self.indexes.iter().enumerate() {
            for (position, segment) in index.segments.iter().enumerate() {
                if is_unusable(&segment.file) {
                    let index =
                        Arc::make_mut(&mut Arc::make_mut(&mut visible).indexes[index_position]);
                    Arc::make_mut(&mut index.segments[position]).versions = unreadable;
                }
            }
        }
        visible
    }
}
