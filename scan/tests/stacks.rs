//! Reads of fragments with any stack of layers, against a plain grid of cells.

use std::sync::Arc;

use fragmenta_coverage::{RowId, RowList, RowSet};
use fragmenta_format::layers::LayerWriter;
use fragmenta_format::*;
use fragmenta_scan::{Cache, Column, Files, Reader};
use fragmenta_testkit::{Cell, Random, Row, TestStore, rows_of, seeded, strategies};
use proptest::prelude::*;

fn some_of(rows: &RowSet, random: &mut Random) -> RowSet {
    let odds = random.pick(&[1, 2, 5, 500]);
    rows.iter().filter(|_| random.one_in(odds)).collect()
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn the_last_layer_with_a_cell_wins(mut random in strategies::random()) {
        let folder = Folder::table(Arc::new(TestStore::new()), TableId::new(1));
        let mut counters = Counters::default();
        let nullable: Vec<_> = random.schema().fields().iter().map(|field| field.as_ref().clone().with_nullable(true)).collect();
        let schema = Schema::new(&arrow::datatypes::Schema::new(nullable), &mut counters)?;
        let all = counters.take_rows(random.pick(&[8, 50, 50, 5000]))?;
        let mut grid: Vec<Row> = vec![vec![Cell::Null; schema.ids().len()]; all.count() as usize];

        // Layers reach over both fragments, and into a hole between them.
        let mut layers = Vec::new();
        for number in 0..1 + random.below(5) {
            let Some(rows) = RowList::new(some_of(all.set(), &mut random)) else { continue };
            let picked: Vec<usize> = (0..schema.ids().len()).filter(|column| *column == number % 2 || random.one_in(2)).collect();
            let batch = random.batch(&Arc::new(schema.arrow().project(&picked)?), rows.count() as usize);
            let columns: Vec<_> = picked.iter().map(|at| (schema.ids()[*at], schema.arrow().fields()[*at].clone())).collect();
            let mut writer = LayerWriter::create(&folder, format!("layer{number}"), &columns)?;
            writer.write(&batch)?;
            let mut layer = Layer::new(writer.finish()?, rows.clone());
            if random.one_in(3) {
                layer.masked = some_of(rows.set(), &mut random);
            }
            for (row, cells) in rows.set().iter().zip(rows_of(&batch)).filter(|(row, _)| !layer.masked.contains(*row)) {
                picked.iter().zip(cells).for_each(|(column, cell)| grid[row.get() as usize][*column] = cell);
            }
            layers.push(Arc::new(layer));
        }
        let mut changes = vec![Change::SetSchema(schema.clone())];
        let split = random.pick(&[3, all.count()]);
        for span in [0..split, split + 1..all.count()] {
            let Some(rows) = RowList::new(all.rows_at([span])) else { continue };
            let mut fragment = Fragment::new(counters.take_fragment()?, Default::default(), rows.clone(), DataFile::new(FileRef::default(), Vec::new(), 0, 0));
            fragment.deleted = rows.set().iter().skip(1).filter(|_| random.one_in(6)).collect();
            fragment.layers = layers.clone();
            changes.push(Change::AddFragment(Arc::new(fragment)));
        }
        let mut manifest = Manifest::default();
        manifest.apply(&Edit::new(Stamp { version: Version::new(1), ..Stamp::default() }, "test", counters, changes))?;

        let live = manifest.fragments().live().clone();
        let cache = Arc::new(Cache::new(random.pick(&[0, 1 << 24])));
        let reader = Arc::new(Reader::new(Files::new(TableId::new(1), folder, cache), Arc::new(manifest)));
        let (columns, expected) = (|| Column::all(&schema).collect(), |row: RowId| grid[row.get() as usize].clone());

        let scanned = reader.plan(columns(), None, true)?.run()?.collect::<Result<Vec<_>>>()?;
        prop_assert_eq!(scanned.iter().flat_map(rows_of).collect::<Vec<_>>(), live.iter().map(expected).collect::<Vec<_>>());
        for _ in 0..3 {
            let mut wanted: Vec<RowId> = some_of(&live, &mut random).iter().collect();
            wanted.reverse();
            wanted.extend(wanted.first().copied());
            prop_assert_eq!(rows_of(&reader.take(&wanted, columns())?), wanted.into_iter().map(expected).collect::<Vec<_>>());
        }
    }
}
