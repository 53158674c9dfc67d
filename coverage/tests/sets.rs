//! Row sets, lists and coverages against `BTreeSet`.

use std::collections::BTreeSet;

use fragmenta_coverage::{Coverage, FragmentId, RowAddress, RowId, RowList, RowSet};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// Runs and single ids near the boundaries of Roaring containers, as a set and as its model.
fn sets() -> impl Strategy<Value = (RowSet, BTreeSet<u64>)> {
    let base = prop::sample::select(vec![0, 65_500, (1 << 32) - 40, 1 << 40]);
    let len = prop_oneof![8 => 1..3u64, 8 => 1..60u64, 1 => 4000..6000u64];
    vec((base, 0..90u64, len), 0..12).prop_map(|runs| {
        let mut set = RowSet::new();
        let mut model = BTreeSet::new();
        for (base, offset, len) in runs {
            set |= &RowSet::consecutive(RowId::new(base + offset), len);
            model.extend(base + offset..base + offset + len);
        }
        (set, model)
    })
}

fn ids(set: &RowSet) -> BTreeSet<u64> {
    set.iter().map(RowId::get).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 128, ..Default::default() })]

    #[test]
    fn algebra_agrees_with_the_model((a, ma) in sets(), (b, mb) in sets()) {
        prop_assert_eq!(ids(&(&a | &b)), &ma | &mb);
        prop_assert_eq!(ids(&(&a & &b)), &ma & &mb);
        prop_assert_eq!(ids(&(&a - &b)), &ma - &mb);
        prop_assert_eq!((&a - &b).is_empty(), ma.is_subset(&mb));
        prop_assert_eq!(a.is_subset(&b), ma.is_subset(&mb));
        prop_assert_eq!(a.is_disjoint(&b), ma.is_disjoint(&mb));
        if let (Some(first), Some(last)) = (b.first(), b.last()) {
            prop_assert_eq!(a.overlaps(first, last), ma.range(first.get()..=last.get()).next().is_some());
        }
    }

    #[test]
    fn a_set_survives_its_bytes((set, _) in sets(), cut in any::<prop::sample::Index>()) {
        let bytes = set.to_bytes();
        prop_assert_eq!(RowSet::from_bytes(&bytes), Some(set));
        prop_assert_eq!(RowSet::from_bytes(&bytes[..cut.index(bytes.len())]), None);
    }

    #[test]
    fn positions_are_ranks((set, model) in sets(), (wanted, mw) in sets()) {
        let Some(list) = RowList::new(set) else {
            prop_assert!(model.is_empty());
            return Ok(());
        };
        let spans = list.positions_of(&wanted);
        let ranks = (0..).zip(&model).filter(|(_, id)| mw.contains(id)).map(|(rank, _)| rank);
        prop_assert_eq!(spans.iter().cloned().flatten().collect::<Vec<u32>>(), ranks.collect::<Vec<u32>>());
        prop_assert!(spans.iter().all(|span| !span.is_empty()));
        prop_assert!(spans.windows(2).all(|pair| pair[0].end < pair[1].start));
        prop_assert!(list.iter_at(spans.clone()).map(RowId::get).eq(&model & &mw));
        prop_assert_eq!(ids(&list.rows_at(spans.into_iter().rev())), &model & &mw);
    }

    #[test]
    fn any_span_of_positions_selects_the_same_ids_as_a_slice((set, model) in sets(), start in 0..200u32, len in 0..200u32) {
        let Some(list) = RowList::new(set) else { return Ok(()) };
        let expected: Vec<u64> = model.into_iter().skip(start as usize).take(len as usize).collect();
        let found = list.iter_at(std::iter::once(start..start + len)).map(RowId::get);
        prop_assert_eq!(found.collect::<Vec<u64>>(), expected);
    }

    #[test]
    fn packed_addresses_round_trip_and_keep_their_order(a in any::<(u32, u32)>(), b in any::<(u32, u32)>()) {
        let address = |(fragment, offset)| RowAddress::new(FragmentId::new(fragment), offset);
        prop_assert_eq!(RowAddress::from(u64::from(address(a))), address(a));
        for other in [b, (a.0, b.1)] {
            prop_assert_eq!(u64::from(address(a)).cmp(&address(other).into()), a.cmp(&other));
        }
    }

    #[test]
    fn a_coverage_splits_the_live_rows((covered, mc) in sets(), (changed, mx) in sets(), (live, ml) in sets()) {
        let mut coverage = Coverage::new(covered);
        coverage.shrink(&changed);
        prop_assert_eq!(ids(&coverage.mask(&live)), &(&mc - &mx) & &ml);
        prop_assert_eq!(ids(&coverage.missing(&live)), &ml - &(&mc - &mx));
    }
}

#[test]
fn consecutive_ids_are_stored_small() {
    let set: RowSet = (0..1_000_000).map(RowId::new).collect();
    assert!(set.to_bytes().len() < 300);
}

#[test]
fn an_address_packs_its_fragment_high() {
    let address = RowAddress::new(FragmentId::new(3), 7);
    assert_eq!(u64::from(address), (3 << 32) + 7);
    assert_eq!(RowAddress::from((3 << 32) + 7), address);
}
