//! Edits and checkpoints: their bytes, and the manifests that replaying them produces.

mod author;
mod errors;
mod row_ids;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fastrand::Rng;
use fragmenta_coverage::{RowId, RowSet};
use fragmenta_format::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::author::Author;

fn through_a_checkpoint(manifest: &Manifest) -> Result<Manifest, FormatError> {
    let chunks = manifest
        .fragments()
        .chunks()
        .iter()
        .map(|chunk| Chunk::from_bytes(&chunk.to_bytes()).map(Arc::new));
    Root::from_bytes(&Root::of(manifest).to_bytes())?.with_chunks(chunks.collect::<Result<_, _>>()?)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 24, ..Default::default() })]

    #[test]
    fn replaying_edits_and_loading_a_checkpoint_give_the_same_manifest(seed in any::<u64>(), restart in 1..40) {
        let mut author = Author::new(seed);
        let mut reader = Manifest::default();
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
        prop_assert_eq!(&through_a_checkpoint(&author.manifest)?, &reader);
        prop_assert_eq!(Root::of(&reader).to_bytes(), Root::of(&author.manifest).to_bytes());

        let fragments = reader.fragments();
        let every_third: RowSet = (0..reader.counters().row.get()).step_by(3).map(RowId::new).collect();
        let located: BTreeMap<_, BTreeSet<_>> = fragments.locate(&every_third).into_iter().map(|(f, rows)| (f.id, rows.iter().collect())).collect();
        prop_assert_eq!(fragments.live().iter().collect::<BTreeSet<_>>(), author.live.values().flatten().copied().collect::<BTreeSet<_>>());
        author.live.values_mut().for_each(|rows| rows.retain(|row| row.get() % 3 == 0));
        author.live.retain(|_, rows| !rows.is_empty());
        prop_assert_eq!(located, author.live);
    }

    #[test]
    fn damage_behind_a_valid_checksum_never_panics(seed in any::<u64>()) {
        let mut author = Author::new(seed);
        let mut rng = Rng::with_seed(seed);
        for _ in 0..20 {
            let before = author.manifest.clone();
            let intact = unseal(b"FRGE", &author.step().to_bytes())?.to_vec();
            for _ in 0..8 {
                let mut payload = intact.clone();
                payload[rng.usize(..intact.len())] ^= 1 << rng.usize(..8);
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
    let mut author = Author::new(1);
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
    let mut author = Author::new(1);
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
    refused(&rewind, "it lowers an id counter");
}

#[test]
fn a_file_outside_the_tables_locations_is_refused() {
    let mut author = Author::new(1);
    let mut refused = [0, 0];
    for _ in 0..200 {
        let before = author.manifest.clone();
        let edit = author.step();
        for index in 0..edit.changes.len() {
            let mut moved = edit.clone();
            let base = Some("/elsewhere".to_owned());
            let (kind, why) = match &mut moved.changes[index] {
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
    let mut author = Author::new(1);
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
