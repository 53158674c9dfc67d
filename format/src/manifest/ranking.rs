//! Which index gives a key its analyzer or its metric.

use std::sync::Arc;

use crate::{Index, IndexDefinition, Manifest};

impl Manifest {
    /// The indexes that [rank like](IndexDefinition::ranks_like) `definition`, with a dropped one that
    /// the schema keeps. The one with the highest id sets the analyzer or the metric.
    pub fn ranking_like<'a>(
        &'a self,
        definition: &'a IndexDefinition,
    ) -> impl Iterator<Item = &'a Arc<Index>> {
        let all = self.indexes.iter().chain(self.schema.dropped_indexes());
        all.filter(|index| index.definition.ranks_like(definition))
    }
}
