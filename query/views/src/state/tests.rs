//! The codec against Arrow's own order, and indexes against a sorted map.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, Float64Array, Int64Array, ListArray, StringArray, make_comparator,
};
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{Field, Int32Type};
use fragmenta::Database;
use fragmenta_testkit::Random;

use super::*;

fn codec_of(values: &ArrayRef, order: SortOptions) -> Codec {
    Codec::new(&[Arc::new(Field::new("", values.data_type().clone(), true))], &[order]).unwrap()
}

#[test]
fn entries_sort_as_their_values_and_decode_to_them() {
    let mut random = Random::new(1);
    for _ in 0..500 {
        let field = Field::new("", random.data_type(2), true);
        let (values, order) =
            (random.array(&field, 20), SortOptions::new(random.one_in(2), random.one_in(2)));
        let codec = codec_of(&values, order);
        let entries = codec.encode(0, std::slice::from_ref(&values), 20).unwrap();
        let decoded = codec.decode(0, &mut Vec::from_iter(entries.iter())).unwrap().remove(0);
        assert_eq!(decoded.data_type(), field.data_type());
        let (Ok(compare), Ok(with_decoded)) =
            (make_comparator(&values, &values, order), make_comparator(&values, &decoded, order))
        else {
            continue;
        };
        for row in 0..20 {
            assert!(with_decoded(row, row).is_eq(), "{values:?} became {decoded:?}");
            assert_eq!(codec.key(entries.get(row), 1).unwrap(), entries.get(row));
            assert!(entries.get(row)[0] < PREFIX_END);
            for other in 0..20 {
                let (ours, arrows) =
                    (entries.get(row).cmp(entries.get(other)), compare(row, other));
                assert!(
                    if field.data_type().is_nested() {
                        ours.is_eq() == arrows.is_eq()
                    } else {
                        ours == arrows
                    },
                    "{values:?}"
                );
            }
        }
    }
}

/// Stored states hold these bytes. If they change, for example with Arrow's row format, [`ENCODING`] must change too.
#[test]
fn the_encoding_is_that_of_its_version() {
    let columns: [ArrayRef; 4] = [
        Arc::new(Int64Array::from(vec![Some(5), Some(-300), None])),
        Arc::new(Float64Array::from(vec![1.0])),
        Arc::new(StringArray::from(vec!["a\0"])),
        Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(7)])])),
    ];
    let encoded = columns.map(|values| {
        let entries = codec_of(&values, ASCENDING)
            .encode(0, std::slice::from_ref(&values), values.len())
            .unwrap();
        String::from_iter(entries.iter().flatten().map(|byte| format!("{byte:02x}")))
    });
    assert_eq!(
        (ENCODING, encoded.join(" ").as_str()),
        (1, "251efed400 e73ff0000000000000 8061010100 8002010280010101010701010101010105010200")
    );
}

#[test]
fn an_index_holds_the_sum_of_its_deltas() {
    let database = Database::in_memory();
    for seed in 0..10 {
        let mut random = Random::new(seed);
        let (mut index, mut model) = (Index::default(), BTreeMap::<Vec<u8>, i64>::new());
        let key = |random: &mut Random| {
            Vec::from_iter((0..random.below(4)).map(|_| random.below(20) as u8))
        };
        for _ in 0..15 {
            let (buffer, mut batch) = (Buffer::new(&database), Weighted::default());
            for _ in 0..random.pick(&[1, 30, 1500]) {
                let entry = [key(&mut random), vec![7; random.pick(&[0, 9, 9, 300])]].concat();
                let weight =
                    model.get(&entry).filter(|_| random.one_in(2)).map_or(1, |copies| -copies);
                batch.push(&entry, weight);
                *model.entry(entry).or_default() += weight;
            }
            model.retain(|_, weight| *weight != 0);
            buffer.push(batch).unwrap();
            index = index.with_delta(buffer.finish().unwrap()).merged(&database).unwrap();

            let mut keys = Vec::from_iter((0..8).map(|_| key(&mut random)));
            if random.one_in(2) {
                keys.sort();
            }
            let mut found = vec![Vec::new(); keys.len()];
            let read = |position: usize, reader: &mut Reader<'_>| {
                while let Some((entry, weight)) = reader.next()? {
                    found[position].push((entry.to_vec(), weight));
                }
                Ok(())
            };
            index.after().visit(&Ranges::of_keys(keys.iter().map(Vec::as_slice)), read).unwrap();
            for (key, found) in keys.iter().zip(found) {
                let expected =
                    model.range(key.clone()..).take_while(|(entry, _)| entry.starts_with(key));
                assert!(
                    expected.eq(found.iter().map(|(entry, weight)| (entry, weight))),
                    "seed {seed}, key {key:?}"
                );
            }
        }
        assert!(index.runs.len() < 10, "{} runs", index.runs.len());
    }
}
