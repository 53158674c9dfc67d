//! Finds the index that determines a key's analyzer or metric.

use std::sync::Arc;

use crate::{Family, Index, IndexDefinition, IndexId, Manifest, Scope};

impl Manifest {
    /// Returns the indexes that [rank like](IndexDefinition::ranks_like) `definition`, including
    /// dropped indexes that the schema records. The one with the highest [precedence](Index::precedence) sets the
    /// column's analyzer or metric.
    pub fn ranking_like<'a>(
        &'a self,
        definition: &'a IndexDefinition,
    ) -> impl Iterator<Item = &'a Arc<Index>> {
        let all = self.indexes.iter().chain(self.schema.dropped_indexes());
        all.filter(|index| index.definition.ranks_like(definition))
    }
}

impl Index {
    /// Whether this is a full-text index whose scope is a fixed list of partitions. Such an index sets the analyzer
    /// only in those partitions.
    pub fn is_local(&self) -> bool {
        self.definition.family() == Family::FullText
            && matches!(self.definition.scope, Scope::Only(_))
    }

    /// Orders the indexes that compete to set a column's analyzer or metric. The newest wins, but a
    /// [local](Self::is_local) index wins only if all are local.
    pub fn precedence(&self) -> (bool, IndexId) {
        (!self.is_local(), self.id)
    }
}
