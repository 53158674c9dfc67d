//! Finds the index that determines a key's analyzer or metric.

use std::sync::Arc;

use crate::{Index, IndexDefinition, Manifest};

impl Manifest {
    /// Returns the indexes that [rank like](IndexDefinition::ranks_like) `definition`, including
    /// dropped indexes that the schema records. The index with the highest id sets the analyzer or
    /// the metric.
    pub fn ranking_like<'a>(
        &'a self,
        definition: &'a IndexDefinition,
    ) -> impl Iterator<Item = &'a Arc<Index>> {
        let all = self.indexes.iter().chain(self.schema.dropped_indexes());
        all.filter(|index| index.definition.ranks_like(definition))
    }
}
