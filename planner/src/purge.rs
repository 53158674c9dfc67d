//! Plans for a purge: which files hold deleted rows, old values or dropped columns.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use fragmenta_coverage::RowSet;
use fragmenta_format::{
    FieldId, FileKind, FileRef, Fragment, Index, Manifest, Partition, Scope, Version,
};

use crate::{CompactionPlan, Origin};

/// Identifies the files that hold data which was already deleted or overwritten at one version of a
/// table.
#[derive(Debug)]
pub struct Purge {
    version: Version,
    /// The files of that version in which every cell and every key is current.
    clean: BTreeSet<String>,
}

impl Purge {
    /// Plans to erase all data that is not current in `manifest`.
    pub fn new(manifest: &Manifest) -> Self {
        let mut dead_cells: HashMap<&String, u64> = HashMap::new();
        for fragment in manifest.fragments().iter() {
            // For each field, the live rows whose cell is in no higher layer.
            let mut unshadowed: BTreeMap<FieldId, RowSet> = BTreeMap::new();
            for layer in fragment.layers.iter().rev() {
                let data = &layer.data;
                let rows = layer.effective_rows();
                let cells = u64::from(data.rows) * data.fields.len() as u64;
                let dead = dead_cells.entry(&data.file.name).or_insert(cells);
                for field in data.fields.iter().filter(|id| manifest.schema().by_id(**id).is_some())
                {
                    let unshadowed =
                        unshadowed.entry(*field).or_insert_with(|| fragment.live().into_owned());
                    *dead = dead.saturating_sub((&*unshadowed & &*rows).len());
                    *unshadowed -= &rows;
                }
            }
        }
        let layers = dead_cells.into_iter().filter(|(_, dead)| *dead == 0).map(|(name, _)| name);
        let segments =
            manifest.indexes().iter().flat_map(|index| &index.segments).filter(|segment| {
                segment.coverage.mask(manifest.fragments().live()).len()
                    == u64::from(segment.built.count())
            });
        let state = manifest.view_state().filter(|state| state.is_compact);
        let others = segments
            .map(|segment| &segment.file)
            .chain(state.iter().flat_map(|state| &state.files));
        let clean = layers.chain(others.map(|file| &file.name)).cloned().collect();
        Self { version: manifest.version(), clean }
    }

    /// Returns whether `file` must be erased. A file whose writer read the purge's version or a
    /// later one may stay, because that writer copied no dead data.
    pub fn erases(&self, file: &FileRef) -> bool {
        !self.clean.contains(&file.name)
            && FileKind::version_in(&file.name).is_none_or(|read| read < self.version)
    }

    /// Returns the fragments of `head` that have a layer which must be erased.
    pub fn fragments<'a>(&'a self, head: &'a Manifest) -> impl Iterator<Item = &'a Arc<Fragment>> {
        let all = head.fragments().iter();
        all.filter(|fragment| fragment.layers.iter().any(|layer| self.erases(&layer.data.file)))
    }

    /// Plans to rewrite each of the [`fragments`](Self::fragments) separately.
    pub fn compaction(&self, origin: Origin, head: &Manifest) -> CompactionPlan {
        CompactionPlan::per_fragment(origin, self.fragments(head))
    }

    /// Returns the file names of the segments of `index` that must be erased.
    pub fn segments(&self, index: &Index) -> Vec<String> {
        let files = index.segments.iter().map(|segment| &segment.file);
        files.filter(|file| self.erases(file)).map(|file| file.name.clone()).collect()
    }

    /// Returns the partitions that the scope of `index` names and that have no row in `head`.
    pub fn empty_partitions(head: &Manifest, index: &Index) -> BTreeSet<Partition> {
        let (Scope::Only(named) | Scope::AllBut(named)) = &index.definition.scope;
        named - &head.fragments().partitions_of(head.fragments().live())
    }

    /// Returns the rows of a `tagged` version whose cells may differ from those in `head`, the
    /// purge's version. Returns `None` if the tagged version certainly holds data that is not
    /// current in `head`.
    pub fn rows_to_compare(&self, head: &Manifest, tagged: &Manifest) -> Option<RowSet> {
        let tagged_purge = Self::new(tagged);
        let is_shared = |fragment: &&Arc<Fragment>| {
            fragment.layers.iter().all(|layer| self.clean.contains(&layer.data.file.name))
        };
        let others: Vec<&Arc<Fragment>> =
            tagged.fragments().iter().filter(|fragment| !is_shared(fragment)).collect();
        let rows = Fragment::live_in(others.iter().copied());
        let mut fields = others
            .iter()
            .flat_map(|fragment| &fragment.layers)
            .flat_map(|layer| &layer.data.fields);
        // The comparison reads the head's cells with the tagged version's types.
        let is_comparable = |id: &FieldId| {
            head.schema().by_id(*id).zip(tagged.schema().by_id(*id)).is_some_and(|(now, then)| {
                now.data_type() == then.data_type() && (then.is_nullable() || !now.is_nullable())
            })
        };
        let may_be_current = tagged.files().all(|file| tagged_purge.clean.contains(&file.name))
            && rows.is_subset(head.fragments().live())
            && fields.all(is_comparable);
        may_be_current.then_some(rows)
    }
}
