//! A layer reads back what was written, through this crate and through a plain Parquet reader.

mod random;

use std::sync::Arc;

use arrow::array::*;
use arrow::compute::{cast, concat_batches, take};
use arrow::datatypes::{DataType, Field, Float64Type, Schema as ArrowSchema, TimeUnit};
use fastrand::Rng;
use fragmenta_format::layers::{LayerColumn, LayerFile, LayerWriter};
use fragmenta_format::{Counters, DataFile, Folder, Record, Result, Schema, TableId};
use fragmenta_store::{MemoryStore, Store};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

fn write(batches: &[RecordBatch]) -> Result<(MemoryStore, Folder, DataFile)> {
    let store = MemoryStore::new();
    let folder = Folder::table(Arc::new(store.clone()), TableId::new(1));
    let schema = Schema::new(&batches[0].schema(), &mut Counters::default())?;
    let columns: Vec<_> = schema.columns().map(|(id, field)| (id, field.clone())).collect();
    let mut writer = LayerWriter::create(&folder, "layer".into(), &columns)?;
    batches.iter().try_for_each(|batch| writer.write(batch))?;
    Ok((store, folder, writer.finish()?))
}

fn first_column(folder: &Folder, data: &DataFile, field: &Field) -> LayerColumn {
    Arc::new(LayerFile::open(folder, data).unwrap()).column(folder, 0, field).unwrap()
}

fn one_column(values: impl Array + 'static) -> RecordBatch {
    RecordBatch::try_from_iter([("c", Arc::new(values) as ArrayRef)]).unwrap()
}

#[test]
fn any_span_of_any_type_reads_back() {
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let data_type = random::data_type(&mut rng, seed % 4);
        let field = Field::new("c", data_type.clone(), true);
        let len = if rng.u8(..6) == 0 { 5000 } else { rng.usize(1..=40) };
        let values = random::array(&mut rng, &field, len);
        let schema = Arc::new(ArrowSchema::new(vec![field.clone()]));
        let rows = RecordBatch::try_new(schema, vec![values.clone()]).unwrap();
        let cut = rng.usize(..len);
        let (store, folder, data) =
            write(&[rows.slice(0, cut), rows.slice(cut, len - cut)]).unwrap();

        let column = first_column(&folder, &data, &field.with_name("renamed"));
        for _ in 0..4 {
            let start = rng.usize(..len);
            let count = rng.usize(1..=len - start);
            let span = start as u32..(start + count) as u32;
            let expected = values.slice(start, count);
            assert_eq!(&column.read(&folder, span.clone()).unwrap(), &expected, "seed {seed}");
            let coded = column.read_coded(&folder, span).unwrap();
            assert_eq!(&cast(&coded, &data_type).unwrap(), &expected, "seed {seed}");
        }

        let file = store.read(&folder.path("layer")).unwrap();
        let reader = ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
        let schema = reader.schema().clone();
        let batches: Vec<_> = reader.build().unwrap().map(Result::unwrap).collect();
        assert_eq!(concat_batches(&schema, &batches).unwrap().column(0), &values, "seed {seed}");
    }
}

#[test]
fn any_positions_of_a_flat_column_read_back_without_the_general_decoder() {
    use DataType::*;
    let types = [
        Int8,
        Int32,
        UInt32,
        Int64,
        UInt64,
        Float32,
        Float64,
        Date32,
        Decimal128(7, 0),
        Decimal128(18, 0),
        Timestamp(TimeUnit::Second, None),
        Utf8,
        LargeUtf8,
        Utf8View,
    ];
    for (seed, data_type) in types.iter().cycle().take(5 * types.len()).enumerate() {
        let mut rng = Rng::with_seed(seed as u64);
        let (len, bits, nulls) =
            (rng.usize(1..9000), rng.u32(..64), [0, 1, 50, 100][rng.usize(..4)]);
        let number = |_| (rng.u8(..100) >= nulls).then(|| rng.i64(..) >> bits);
        let values = cast(&Int64Array::from_iter((0..len).map(number)), data_type).unwrap();
        let (_, folder, data) = write(&[one_column(values.clone())]).unwrap();
        let column = first_column(&folder, &data, &Field::new("c", data_type.clone(), true));
        for one_in in [1, 2, 700] {
            let wanted = |row: &u32| *row as usize == len / 2 || rng.u32(..one_in) == 0;
            let positions = UInt32Array::from_iter_values((0..len as u32).filter(wanted));
            let found = column.read_at(&folder, positions.values(), one_in == 2).unwrap().unwrap();
            let expected = take(&values, &positions, None).unwrap();
            assert_eq!(&cast(&found, data_type).unwrap(), &expected, "seed {seed}");
        }
    }
}

#[test]
fn a_schema_of_any_type_round_trips_through_bytes() {
    for seed in 0..300 {
        let data_type = random::data_type(&mut Rng::with_seed(seed), seed % 4);
        let arrow = ArrowSchema::new(vec![Field::new("c", data_type, true)]);
        let schema = Schema::new(&arrow, &mut Counters::default()).unwrap();
        assert_eq!(Schema::decode(&schema.encode()).unwrap().arrow().as_ref(), &arrow);
    }
}

#[test]
fn a_span_reaches_across_row_groups() {
    let (_, folder, data) = write(&[one_column(Int32Array::from_iter_values(0..300_000))]).unwrap();
    let values = first_column(&folder, &data, &Field::new("c", DataType::Int32, false))
        .read(&folder, 131_000..263_000)
        .unwrap();
    assert_eq!(values.as_ref(), &Int32Array::from_iter_values(131_000..263_000));
}

#[test]
fn one_row_costs_about_one_small_page() {
    let mut random = Rng::with_seed(1);
    let texts =
        (0..20_000).map(|_| (0..20).map(|_| random.u32(..1 << 30).to_string()).collect::<String>());
    let (_, folder, data) = write(&[one_column(StringArray::from_iter_values(texts))]).unwrap();
    let column = first_column(&folder, &data, &Field::new("c", DataType::Utf8, false));
    let metered = folder.metered();
    column.read(&metered, 12_345..12_346).unwrap();
    assert!(
        metered.bytes_read() < 40 << 10,
        "read {} of {} bytes",
        metered.bytes_read(),
        data.file.size
    );
}

#[test]
fn strings_with_few_values_stay_encoded() {
    let (_, folder, data) =
        write(&[one_column(StringArray::from_iter_values((0..9000).map(|n| (n % 7).to_string())))])
            .unwrap();
    let values = first_column(&folder, &data, &Field::new("c", DataType::Utf8, false))
        .read_coded(&folder, 3000..8000)
        .unwrap();
    assert_eq!(values.as_any_dictionary().values().len(), 7);
}

#[test]
fn encoded_strings_reach_across_row_groups_with_other_dictionaries() {
    let word = |n: i32| Some(format!("w{}", n / 131_070 + n % 3)).filter(|_| n % 7 != 0);
    let mut lists = ListBuilder::new(StringBuilder::new());
    (0..131_100).for_each(|n| lists.append_value([word(n), word(n + 1)]));
    for rows in
        [one_column(StringArray::from_iter((0..131_100).map(word))), one_column(lists.finish())]
    {
        let (_, folder, data) = write(std::slice::from_ref(&rows)).unwrap();
        let column = first_column(&folder, &data, rows.schema().field(0));
        let values = column.read_coded(&folder, 131_050..131_090).unwrap();
        assert_ne!(values.data_type(), rows.column(0).data_type());
        assert_eq!(
            &cast(&values, rows.column(0).data_type()).unwrap(),
            &rows.column(0).slice(131_050, 40)
        );
    }
}

#[test]
fn every_nan_is_stored_as_the_positive_quiet_one() {
    let odd = [-f64::NAN, f64::from_bits(0x7ff0_0000_0000_0001), -0.0];
    let rows =
        one_column(ListArray::from_iter_primitive::<Float64Type, _, _>([Some(odd.map(Some))]));
    let (_, folder, data) = write(std::slice::from_ref(&rows)).unwrap();
    let lists = first_column(&folder, &data, rows.schema().field(0)).read(&folder, 0..1).unwrap();
    let bits: Vec<u64> = lists
        .as_list::<i32>()
        .values()
        .as_primitive::<Float64Type>()
        .values()
        .iter()
        .map(|v| v.to_bits())
        .collect();
    assert_eq!(bits, [0x7ff8 << 48, 0x7ff8 << 48, 1 << 63]);
}

#[test]
fn a_decimal_with_too_many_digits_is_refused() {
    let wide = Decimal128Array::from(vec![1 << 40]).with_precision_and_scale(5, 0).unwrap();
    assert!(write(&[one_column(wide)]).unwrap_err().to_string().starts_with("column 'c'"));
}

#[test]
fn struct_fields_of_one_name_and_different_types_read_back() {
    let children: [ArrayRef; 3] = [
        Arc::new(Int32Array::from(vec![Some(1), None])),
        Arc::new(StringArray::from(vec!["x", "y"])),
        Arc::new(Float64Array::from(vec![0.5, 1.5])),
    ];
    let named =
        |child: ArrayRef| (Arc::new(Field::new("a", child.data_type().clone(), true)), child);
    let rows = one_column(StructArray::from(Vec::from(children.map(named))));
    let (_, folder, data) = write(std::slice::from_ref(&rows)).unwrap();
    let read = first_column(&folder, &data, rows.schema().field(0)).read(&folder, 0..2).unwrap();
    assert_eq!(&read, rows.column(0));
}

#[test]
fn a_decimal_type_that_parquet_cannot_hold_makes_no_schema() {
    for (scale, is_accepted) in [(-1, false), (0, true), (2, true), (3, false)] {
        let columns = ArrowSchema::new(vec![Field::new("c", DataType::Decimal128(2, scale), true)]);
        assert_eq!(Schema::new(&columns, &mut Counters::default()).is_ok(), is_accepted, "{scale}");
    }
}
