//! Geometries in each layout, and their relations.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, FixedSizeListArray, Float64Array, ListArray, StringArray, StructArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field};
use fastrand::Rng;
use fragmenta_filter::{Geometries, Geometry, Region, Relation};

const CORNERS: [[f64; 2]; 4] = [[0.0, 0.0], [4.0, 0.0], [0.0, 3.0], [0.0, 0.0]];

fn floats(names: &[&str], columns: &[Vec<f64>]) -> ArrayRef {
    let column = |(name, values): (&&str, &Vec<f64>)| {
        (
            Arc::new(Field::new(*name, DataType::Float64, false)),
            Arc::new(Float64Array::from(values.clone())) as ArrayRef,
        )
    };
    Arc::new(StructArray::from(names.iter().zip(columns).map(column).collect::<Vec<_>>()))
}

/// An empty list, and then one of all `items`.
fn nest(items: ArrayRef, name: &str) -> ArrayRef {
    let item = Arc::new(Field::new(name, items.data_type().clone(), false));
    Arc::new(ListArray::new(item, OffsetBuffer::from_lengths([0, items.len()]), items, None))
}

fn last(extension: &str, array: &ArrayRef) -> String {
    let metadata = (!extension.is_empty())
        .then(|| ("ARROW:extension:name".to_owned(), format!("geoarrow.{extension}")));
    let field = Field::new("g", array.data_type().clone(), true)
        .with_metadata(metadata.into_iter().collect::<std::collections::HashMap<_, _>>());
    match Geometries::new(&field, &array.slice(array.len() - 1, 1)) {
        Ok(column) => column.get(0).unwrap().unwrap().to_string(),
        Err(error) => error.to_string(),
    }
}

#[test]
fn every_geoarrow_layout_is_read() {
    let separate = floats(
        &["x", "y"],
        &[0, 1].map(|axis| CORNERS.iter().map(|corner| corner[axis]).collect()),
    );
    let with_z = Float64Array::from_iter_values(CORNERS.iter().flat_map(|[x, y]| [*x, *y, 9.0]));
    let interleaved = FixedSizeListArray::new(
        Arc::new(Field::new("xyz", DataType::Float64, false)),
        3,
        Arc::new(with_z),
        None,
    );
    for coords in [separate, Arc::new(interleaved)] {
        let one = nest(coords.clone(), "item");
        let two = nest(nest(coords.clone(), "vertices"), "item");
        assert_eq!(last("point", &coords.slice(0, 3)), "POINT(0 3)");
        assert_eq!(last("linestring", &one), "LINESTRING(0 0,4 0,0 3,0 0)");
        assert_eq!(last("multipoint", &one), "MULTIPOINT((0 0),(4 0),(0 3),(0 0))");
        assert_eq!(last("multilinestring", &two), "LINESTRING(0 0,4 0,0 3,0 0)");
        let polygons = nest(nest(coords.clone(), "vertices").slice(1, 1), "rings");
        assert_eq!(last("", &polygons), "POLYGON((0 0,4 0,0 3,0 0))");
        assert_eq!(last("multipolygon", &nest(polygons, "item")), "POLYGON((0 0,4 0,0 3,0 0))");
        assert!(last("", &one).ends_with("is not a geometry"));
    }
    let boxes =
        floats(&["xmin", "ymin", "xmax", "ymax"], &[1.0, 2.0, 3.0, 4.0].map(|value| vec![value]));
    assert_eq!(last("box", &boxes), "POLYGON((1 2,1 4,3 4,3 2,1 2))");
    assert_eq!(
        last("wkt", &(Arc::new(StringArray::from(vec!["POINT Z (1 2 3)"])) as ArrayRef)),
        "POINT(1 2)"
    );
}

/// On a small grid, so that shapes often touch, and polygons often cross themselves.
fn shape(random: &mut Rng, depth: usize) -> String {
    let kind = random.usize(..4 + depth);
    let mut path = |count: usize| {
        (0..count)
            .map(|_| format!("{} {}", random.usize(..5), random.usize(..5)))
            .collect::<Vec<_>>()
            .join(", ")
    };
    match kind {
        0 => format!("POINT ({})", path(1)),
        1 => format!("LINESTRING ({})", path(3)),
        2 => format!("POLYGON (({}))", path(3)),
        3 => format!("POLYGON (({}), ({}))", path(5), path(3)),
        _ => format!(
            "GEOMETRYCOLLECTION ({}, POINT EMPTY, {})",
            shape(random, depth - 1),
            shape(random, depth - 1)
        ),
    }
}

#[test]
fn relations_agree_with_each_other_and_never_panic() {
    let mut random = Rng::with_seed(1);
    for _ in 0..4000 {
        let [a, b] = [(); 2].map(|()| Geometry::from_wkt(&shape(&mut random, 2)).unwrap());
        let holds = |relation: Relation, a: &Geometry, b: &Geometry| {
            Region::new(relation, b.clone()).has(a)
        };
        assert_eq!(
            holds(Relation::Intersects, &a, &b),
            holds(Relation::Intersects, &b, &a),
            "{a} and {b}"
        );
        assert_eq!(
            holds(Relation::Within, &a, &b),
            holds(Relation::Contains, &b, &a),
            "{a} and {b}"
        );
        // A hole may lie outside its polygon here, and then counts for the distance alone.
        let (is_near, has_hole) =
            (a.distance(&b).unwrap() <= 1.0, format!("{a}{b}").contains("),("));
        assert!(holds(Relation::Near(1.0), &a, &b) == is_near || has_hole, "{a} and {b}");
    }
}

#[test]
fn damaged_bytes_are_an_error_or_some_geometry() {
    let mut random = Rng::with_seed(1);
    let mut refused = 0;
    for _ in 0..20_000 {
        let mut bytes = Geometry::from_wkt(&shape(&mut random, 2)).unwrap().to_wkb();
        let at = random.usize(..bytes.len());
        bytes[at] = random.choice([0, 1, 2, 3, 7, 0x20, 0x80, 0xFF]).unwrap();
        bytes.truncate(bytes.len() - random.choice([0, 0, 0, 1, 9]).unwrap());
        refused += usize::from(Geometry::from_wkb(&bytes).is_err());
    }
    assert!((5000..19_000).contains(&refused), "{refused}");
    assert!(
        Geometry::from_wkt(&"GEOMETRYCOLLECTION (".repeat(100_000))
            .unwrap_err()
            .to_string()
            .ends_with("nested too deeply")
    );
}

#[test]
fn both_byte_orders_and_both_kinds_of_third_coordinate_are_read() {
    let coords = [1.0f64, 2.0, 3.0];
    let iso =
        [&[0][..], &1001u32.to_be_bytes(), coords.map(f64::to_be_bytes).as_flattened()].concat();
    let postgis = [
        &[1][..],
        &0xA000_0001u32.to_le_bytes(),
        &4326u32.to_le_bytes(),
        coords.map(f64::to_le_bytes).as_flattened(),
    ]
    .concat();
    let both = [&[1][..], &7u32.to_le_bytes(), &2u32.to_le_bytes(), &iso, &postgis].concat();
    assert_eq!(Geometry::from_wkb(&both).unwrap().to_string(), "MULTIPOINT((1 2),(1 2))");
}
