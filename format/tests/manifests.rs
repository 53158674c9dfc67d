//! Edits and checkpoints: their bytes, and what replaying them gives.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fragmenta_coverage::{FragmentId, RowId, RowList, RowSet};
use fragmenta_format::*;
use fragmenta_testkit::{Random, seeded, strategies};
use proptest::prelude::*;

/// Makes valid edits of every kind, and keeps each fragment's live rows in a plain map.
struct Author {
    manifest: Manifest,
    live: BTreeMap<FragmentId, BTreeSet<RowId>>,
    random: Random,
}

impl Author {
    fn new(random: Random) -> Self {
        Self { manifest: Manifest::default(), live: BTreeMap::new(), random }
    }

    fn file(&mut self) -> FileRef {
        let mut file = FileRef::default();
        (file.name, file.size) =
            (format!("data/{}", self.random.below(usize::MAX)), self.random.below(9999) as u64);
        file
    }

    fn data(&mut self, rows: &RowList) -> DataFile {
        DataFile::new(self.file(), vec![FieldId::new(0)], rows.count(), 8)
    }

    fn add_fragment(&mut self, counters: &mut Counters, partition: u8) -> Change {
        let (id, rows) = (
            counters.take_fragment().unwrap(),
            counters.take_rows(2 + self.random.below(5) as u32).unwrap(),
        );
        self.live.insert(id, rows.set().iter().collect());
        let fragment =
            Fragment::new(id, Partition::new(vec![partition]), rows.clone(), self.data(&rows));

        Change::AddFragment(Arc::new(fragment))
    }

    fn changes(&mut self, counters: &mut Counters) -> Vec<Change> {
        if self.manifest.version() == Version::new(0) {
            return vec![Change::SetSchema(Schema::new(&self.random.schema(), counters).unwrap())];
        }
        let fragments: Vec<_> = self.manifest.fragments().iter().cloned().collect();
        if fragments.is_empty() || self.random.one_in(4) {
            let (count, partition) =
                (self.random.pick(&[1, 1, 2, 200]), self.random.below(3) as u8);
            return (0..count).map(|_| self.add_fragment(counters, partition)).collect();
        }
        let fragment = self.random.pick(&fragments);
        let (only, name) =
            ([fragment.id].into_iter().collect(), format!("n{}", self.random.below(3)));
        let row: RowSet = fragment.live().first().into_iter().collect();
        let rows = RowList::new(row.clone()).unwrap();
        let mut layer = Layer::new(self.data(&rows), rows);
        layer.masked = if self.random.one_in(2) { row.clone() } else { RowSet::new() };
        let index = self.manifest.indexes().first().cloned();
        vec![match (self.random.below(9), index) {
            (0, _) if fragment.live_count() > 1 => {
                self.live.get_mut(&fragment.id).unwrap().pop_first();
                Change::DeleteRows(row)
            }
            (0 | 1, _) => {
                self.live.remove(&fragment.id);
                Change::RemoveFragments(only)
            }
            (2, _) => Change::AddLayer { fragments: only, layer: Arc::new(layer) },
            (3, _) => {
                let removed = vec![fragment.layers[0].data.file.name.clone()];
                Change::RewriteLayers {
                    fragment: fragment.id,
                    removed,
                    added: Some(Arc::new(layer)),
                }
            }
            (4, _) if self.random.one_in(2) => {
                Change::SetTag { name, version: self.random.one_in(2).then(|| Version::new(1)) }
            }
            (4, _) => {
                Change::SetProperty { name, value: self.random.one_in(2).then(|| "value".into()) }
            }
            (5, _) => Change::SetFloors(Floors {
                version: self.manifest.version(),
                writer: self.manifest.version(),
            }),
            (_, None) => {
                let options = [("zone_size".to_owned(), "7".to_owned())].into();
                let definition = IndexDefinition::new(
                    name,
                    "btree".into(),
                    vec![IndexKey::Column(FieldId::new(0))],
                    options,
                    Addressing::Address,
                );
                Change::DefineIndex {
                    index: counters.take_index().unwrap(),
                    definition: Arc::new(definition),
                }
            }
            (kind, Some(index)) => match index
                .segments
                .first()
                .map(|segment| (segment.file.name.clone(), segment.built.first()))
            {
                None => {
                    let segment = Segment::new(
                        self.file(),
                        fragment.rows.clone(),
                        Options::new(),
                        SegmentVersions::new(1, 2),
                    );
                    Change::AddSegment { index: index.id, segment: Arc::new(segment) }
                }
                Some((segment, first)) if kind == 6 => Change::Uncover {
                    index: index.id,
                    segment,
                    rows: RowSet::consecutive(first, 1),
                },
                Some((segment, _)) if kind == 7 => {
                    Change::RemoveSegment { index: index.id, segment }
                }
                Some(_) => Change::DropIndex(index.id),
            },
        }]
    }

    fn edit(&mut self, changes: impl FnOnce(&mut Self, &mut Counters) -> Vec<Change>) -> Edit {
        let mut counters = self.manifest.counters();
        let changes = changes(self, &mut counters);
        let stamp = Stamp {
            version: self.manifest.version().next(),
            transaction: TransactionId::new(u128::MAX - 1),
            timestamp: Timestamp::new(5),
        };
        Edit::new(stamp, "test", counters, changes)
    }

    fn step(&mut self) -> Edit {
        let edit = self.edit(Self::changes);
        self.manifest.apply(&edit).unwrap();
        edit
    }
}

fn through_a_checkpoint(manifest: &Manifest) -> Result<Manifest, FormatError> {
    let chunks = manifest
        .fragments()
        .chunks()
        .iter()
        .map(|chunk| Chunk::from_bytes(&chunk.to_bytes()).map(Arc::new));
    Root::from_bytes(&Root::of(manifest).to_bytes())?.with_chunks(chunks.collect::<Result<_, _>>()?)
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn a_reader_of_the_bytes_arrives_where_the_writer_did(random in strategies::random(), restart in 1..40) {
        let (mut author, mut reader) = (Author::new(random), Manifest::default());
        for version in 1..=40 {
            let edit = author.step();
            let read = Edit::from_bytes(&edit.to_bytes())?;
            prop_assert_eq!(&read, &edit);
            reader.apply(&read)?;
            if version == restart {
                reader = through_a_checkpoint(&reader)?;
            }
        }
        reader.check()?;
        prop_assert_eq!(&reader, &author.manifest);
        let (ours, theirs) = (Root::of(&reader), Root::of(&author.manifest));
        prop_assert_eq!(ours.chunks(), theirs.chunks());

        let fragments = reader.fragments();
        let every_third: RowSet = (0..reader.counters().row.get()).step_by(3).map(RowId::new).collect();
        let located: BTreeMap<_, BTreeSet<_>> = fragments.locate(&every_third).into_iter().map(|(f, rows)| (f.id, rows.iter().collect())).collect();
        prop_assert_eq!(fragments.live().iter().collect::<BTreeSet<_>>(), author.live.values().flatten().copied().collect::<BTreeSet<_>>());
        author.live.values_mut().for_each(|rows| rows.retain(|row| row.get() % 3 == 0));
        author.live.retain(|_, rows| !rows.is_empty());
        prop_assert_eq!(located, author.live);
    }

    #[test]
    fn damage_behind_a_valid_checksum_never_panics(mut random in strategies::random()) {
        let mut author = Author::new(random.clone());
        for _ in 0..20 {
            let before = author.manifest.clone();
            let intact = unseal(b"FRGE", &author.step().to_bytes())?.to_vec();
            for _ in 0..8 {
                let mut payload = intact.clone();
                payload[random.below(intact.len())] ^= 1 << random.below(8);
                let mut manifest = before.clone();
                if Edit::from_bytes(&seal(b"FRGE", &payload)).and_then(|edit| manifest.apply(&edit)).is_ok() {
                    prop_assert_eq!(manifest.version(), before.version().next());
                }
            }
        }
    }
}

#[test]
fn an_append_changes_one_chunk() {
    let mut author = Author::new(Random::new(1));
    author.step();
    for count in [1000, 1] {
        let before = Root::of(&author.manifest);
        let edit = author.edit(|author, counters| {
            (0..count).map(|_| author.add_fragment(counters, 0)).collect()
        });
        author.manifest.apply(&edit).unwrap();
        let new = Root::of(&author.manifest)
            .chunks()
            .iter()
            .filter(|name| !before.chunks().contains(name))
            .count();
        assert_eq!(new, if count == 1 { 1 } else { 4 });
    }
}

#[test]
fn an_edit_that_breaks_an_invariant_is_refused() {
    let mut author = Author::new(Random::new(1));
    author.step();
    let first = author.edit(|author, counters| vec![author.add_fragment(counters, 0)]);
    author.manifest.apply(&first).unwrap();
    let fragment = author.manifest.fragments().iter().next().unwrap().clone();

    let mut refused = |changes: &dyn Fn(&mut Counters) -> Change, why: &str| {
        let edit = author.edit(|_, counters| vec![changes(counters)]);
        assert_eq!(author.manifest.clone().apply(&edit), Err(FormatError::malformed(why)));
    };
    refused(&|_| Change::AddFragment(fragment.clone()), "a fragment is added twice");
    let twin = |counters: &mut Counters| {
        let mut twin = Fragment::clone(&fragment);
        twin.id = counters.take_fragment().unwrap();
        twin
    };
    refused(&|counters| Change::AddFragment(Arc::new(twin(counters))), "two fragments overlap");
    refused(
        &|_| Change::DeleteRows(RowSet::consecutive(RowId::new(99), 1)),
        "a row that is not live is deleted",
    );
    refused(&|_| Change::DeleteRows(fragment.rows.set().clone()), "a fragment has no live row");
    let rewind = |counters: &mut Counters| {
        *counters = Counters::default();
        Change::SetFloors(Floors::default())
    };
    refused(&rewind, "it would give ids again");
}

#[test]
fn a_file_outside_the_tables_locations_is_refused() {
    let (mut author, mut refused) = (Author::new(Random::new(1)), [0, 0]);
    for _ in 0..100 {
        let (before, edit) = (author.manifest.clone(), author.step());
        for at in 0..edit.changes.len() {
            let (mut moved, base) = (edit.clone(), Some("/elsewhere".to_owned()));
            let (kind, why) = match &mut moved.changes[at] {
                Change::AddSegment { segment, .. } => {
                    Arc::make_mut(segment).file.base = base;
                    (0, "a segment is outside the table's locations")
                }
                Change::AddFragment(fragment) => {
                    Arc::make_mut(&mut Arc::make_mut(fragment).layers[0]).data.file.base = base;
                    (1, "a layer is outside the database")
                }
                _ => continue,
            };
            let outcome =
                Edit::from_bytes(&moved.to_bytes()).and_then(|edit| before.clone().apply(&edit));
            assert_eq!(outcome, Err(FormatError::malformed(why)));
            refused[kind] += 1;
        }
    }
    assert!(refused.iter().all(|count| *count > 0));
}

#[test]
fn what_a_later_release_wrote_is_unsupported_and_not_corrupt() {
    let mut author = Author::new(Random::new(1));
    let mut bytes = author.step().to_bytes();
    bytes[4] = 2;
    let end = bytes.len() - 4;
    let checksum = crc32fast::hash(&bytes[..end]).to_le_bytes();
    bytes[end..].copy_from_slice(&checksum);
    assert_eq!(Edit::from_bytes(&bytes), Err(FormatError::TooNew("format version 2".into())));

    let features = Features { reader: ["teleport".to_owned()].into(), writer: BTreeSet::new() };
    let edit = author.edit(|_, _| vec![Change::RequireFeatures(features)]);
    let error = author.manifest.apply(&edit).unwrap_err().in_file("log/2");
    assert!(
        matches!(error, Error::Unsupported { .. }) && error.to_string().contains("teleport"),
        "{error}"
    );
}
