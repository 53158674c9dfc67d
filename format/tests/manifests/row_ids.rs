//! Row ids against row addresses, across appends, deletes and compactions.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fastrand::Rng;
use fragmenta_coverage::{FragmentId, RowAddress, RowId, RowList, RowSet};
use fragmenta_format::{Change, Counters, Edit, Fragment, Manifest, Partition};

use crate::author::Author;
use crate::through_a_checkpoint;

/// A naive model of a table, in plain vectors and sets.
#[derive(Default)]
struct Model {
    /// Each fragment's partition and row ids. A row's offset is its index in the vector.
    fragments: BTreeMap<FragmentId, (u8, Vec<RowId>)>,
    live: BTreeSet<RowId>,
}

impl Model {
    fn add(
        &mut self,
        author: &mut Author,
        counters: &mut Counters,
        partition: u8,
        ids: Vec<RowId>,
    ) -> Change {
        let id = counters.take_fragment().unwrap();
        let rows = RowList::new(ids.iter().copied().collect()).unwrap();
        let data = author.data(&rows);
        self.live.extend(&ids);
        self.fragments.insert(id, (partition, ids));
        Change::AddFragment(Arc::new(Fragment::new(
            id,
            Partition::new(vec![partition]),
            rows,
            data,
        )))
    }

    /// Sometimes appends more fragments than fit in one chunk.
    fn append(
        &mut self,
        author: &mut Author,
        counters: &mut Counters,
        rng: &mut Rng,
    ) -> Vec<Change> {
        let count = if rng.u8(..12) == 0 { 300 } else { rng.usize(1..5) };
        let append_one = |_| {
            let ids = counters.take_rows(rng.u32(1..8)).unwrap().set().iter().collect();
            self.add(author, counters, rng.u8(..2), ids)
        };
        (0..count).map(append_one).collect()
    }

    /// Deletes random rows, and removes the fragments that would have none left.
    fn delete(&mut self, rng: &mut Rng) -> Vec<Change> {
        let mut deleted: BTreeSet<RowId> = self.live.extract_if(.., |_| rng.u8(..5) == 0).collect();
        let emptied: BTreeMap<_, _> = self
            .fragments
            .extract_if(.., |_, (_, ids)| !ids.iter().any(|id| self.live.contains(id)))
            .collect();
        for id in emptied.values().flat_map(|(_, ids)| ids) {
            deleted.remove(id);
        }
        vec![
            Change::RemoveFragments(emptied.into_keys().collect()),
            Change::DeleteRows(deleted.into_iter().collect()),
        ]
    }

    /// Replaces adjacent fragments of one partition with new fragments that hold their live rows.
    fn compact(
        &mut self,
        author: &mut Author,
        counters: &mut Counters,
        rng: &mut Rng,
    ) -> Vec<Change> {
        let partition = rng.u8(..2);
        let mut sources: Vec<FragmentId> =
            self.fragments.keys().copied().filter(|id| self.fragments[id].0 == partition).collect();
        sources.sort_by_key(|id| self.fragments[id].1[0]);
        sources.drain(..rng.usize(..=sources.len() / 2));
        sources.truncate(rng.usize(1..100));
        let mut ids: Vec<RowId> =
            sources.iter().flat_map(|id| self.fragments.remove(id).unwrap().1).collect();
        ids.retain(|id| self.live.contains(id));
        let mut changes = vec![Change::RemoveFragments(sources.into_iter().collect())];
        for target in ids.chunks(rng.usize(1..40)) {
            changes.push(self.add(author, counters, partition, target.to_vec()));
        }
        changes
    }

    /// The live rows among `wanted` with their addresses, by partition and then by id.
    fn addresses(&self, wanted: &BTreeSet<RowId>) -> Vec<(RowId, RowAddress)> {
        let mut found = BTreeMap::new();
        for (fragment, (partition, ids)) in &self.fragments {
            for (offset, id) in (0..).zip(ids) {
                if self.live.contains(id) && wanted.contains(id) {
                    found.insert((partition, id), (*id, RowAddress::new(*fragment, offset)));
                }
            }
        }
        found.into_values().collect()
    }
}

fn addresses(manifest: &Manifest, wanted: &RowSet) -> Vec<(RowId, RowAddress)> {
    let mut found = Vec::new();
    for (fragment, rows) in manifest.fragments().locate(wanted) {
        let offsets = fragment.rows.positions_of(&rows).into_iter().flatten();
        found.extend(rows.iter().zip(offsets.map(|offset| RowAddress::new(fragment.id, offset))));
    }
    found
}

fn row_at(manifest: &Manifest, address: RowAddress) -> Option<RowId> {
    let fragment = manifest.fragments().get(address.fragment())?;
    fragment.rows.iter_at(std::iter::once(address.offset()..address.offset() + 1)).next()
}

#[test]
fn row_ids_and_addresses_agree_with_the_model() {
    let mut max_chunks = 0;
    for seed in 0..12 {
        let mut rng = Rng::with_seed(seed);
        let mut model = Model::default();
        let mut author = Author::new(seed);
        author.step();
        for _ in 0..30 {
            let edit = author.edit(|author, counters| match rng.u8(..3) {
                0 => model.append(author, counters, &mut rng),
                1 => model.delete(&mut rng),
                _ => model.compact(author, counters, &mut rng),
            });
            author.manifest.apply(&Edit::from_bytes(&edit.to_bytes()).unwrap()).unwrap();
            if rng.u8(..8) == 0 {
                author.manifest = through_a_checkpoint(&author.manifest).unwrap();
            }
            let manifest = &author.manifest;
            manifest.check().unwrap();
            max_chunks = max_chunks.max(manifest.fragments().chunks().len());
            assert!(
                manifest.fragments().live().iter().eq(model.live.iter().copied()),
                "seed {seed}"
            );

            // The sample includes deleted ids, and ids that are not allocated yet.
            let odds = rng.choice([1, 3, 50]).unwrap();
            let ids = 0..manifest.counters().row.get() + 5;
            let wanted: BTreeSet<RowId> =
                ids.filter(|_| rng.u8(..odds) == 0).map(RowId::new).collect();
            let expected = model.addresses(&wanted);
            assert_eq!(addresses(manifest, &wanted.into_iter().collect()), expected, "seed {seed}");
            for (id, address) in expected {
                assert_eq!(row_at(manifest, address), Some(id), "seed {seed}");
            }
        }
    }
    assert!(max_chunks > 1, "no history had enough fragments to split a chunk");
}
