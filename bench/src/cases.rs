//! The scalar indexes of the benchmark table.

use fastrand::Rng;
use fragmenta::{Geometry, Operand, Predicate, Value, col, point};

use crate::{Fixture, Workload};

/// A method, its key, and a query that it answers.
pub type Case = (&'static str, fn() -> Operand, fn(&Workload, &mut Rng) -> Predicate);

/// Returns one case for each scalar index method.
pub const CASES: [Case; 7] = [
    ("btree", || col("user_id"), |_, rng| col("user_id").eq(rng.i64(0..Workload::USERS))),
    ("bitmap", || col("category"), |_, _| col("category").eq(Workload::RARE_CATEGORY)),
    (
        "zonemap",
        || col("ts"),
        |_, rng| {
            let (first, at) =
                (rng.u64(0..Fixture::ROWS - 1000), |id| Value::at(&Workload::timestamp(id), 0));
            col("ts").between(at(first), at(first + 999))
        },
    ),
    (
        "bloomfilter",
        || col("token"),
        |_, rng| col("token").eq(Workload::token(rng.u64(0..Fixture::ROWS))),
    ),
    (
        "label_list",
        || col("tags"),
        |workload, rng| col("tags").has_all([workload.tag(rng), workload.tag(rng)]),
    ),
    ("ngram", || col("title"), |workload, rng| col("title").contains(workload.long_word(rng))),
    (
        "rtree",
        || point("x", "y"),
        |_, rng| {
            let (x, y) = (rng.f64() * 358.0 - 180.0, rng.f64() * 178.0 - 90.0);
            point("x", "y").intersects(Geometry::envelope(x, y, x + 2.0, y + 2.0))
        },
    ),
];
