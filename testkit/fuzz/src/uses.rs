//! The operations that are run on a database once an input is in it. An error ends only the operation that hit it.

use std::sync::LazyLock;

use fragmenta::{
    CompactionOptions, Database, Geometry, Match, Order, Predicate, Result, SearchQuery, Snapshot,
    Table, TableName, TextQuery, VectorQuery, Version, col, point,
};
use fragmenta_format::{Catalog, CatalogEdit, TableId};

use crate::sample::FILES;

/// Valid metadata may still describe billions of rows. From this row count up, only the first rows are read.
const FEW_ROWS: u64 = 1000;

static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
    let mut catalog = Catalog::default();
    for (_, edit) in FILES.iter().filter(|(path, _)| path.starts_with("catalog/log/")) {
        let applied = CatalogEdit::from_bytes(edit).and_then(|edit| catalog.apply(&edit));
        applied.expect("the fixture is intact");
    }
    catalog
});

pub(crate) fn id_of(table: &str) -> TableId {
    CATALOG.table(&table.into()).expect("the fixture has the table").1
}

/// The table that a file belongs to, unless that was dropped.
pub(crate) fn table_of(path: &str) -> Option<&'static TableName> {
    CATALOG.tables().find(|(_, id)| path.contains(&id.to_string())).map(|(name, _)| name)
}

pub(crate) fn definitions(database: &Database, name: &TableName) -> Result<()> {
    let status = database.snapshot(name)?.view_status().map(drop);
    // The drop may fail because a view depends on the table. The point is that the dependency check terminates.
    _ = database.drop_table(name);
    status
}

pub(crate) fn everything(table: &Table) -> Result<()> {
    let head = table.snapshot()?;
    let first = head.scan().limit(3).collect();
    _ = (head.indexes(), head.freshness(), head.tags(), table.history()?);
    head.fragments().iter().for_each(|fragment| _ = fragment.metadata());
    if head.row_count() < FEW_ROWS {
        // Errors are ignored, because an early version lacks some columns and a view cannot be written to.
        head.indexes().iter().for_each(|listed| _ = index(&head, &listed.name));
        let before = Version::new(head.version().get() - 1);
        _ = table.changes(before, head.version()).map(|changes| changes.count());
        _ = table.maintenance().plan();
        _ = first.as_ref().map(|rows| table.append(rows.clone()));
        _ = table.compact(&CompactionOptions::default());
    }
    first.map(drop)
}

/// Runs every kind of search that the fixture's index of this name supports.
pub(crate) fn index(table: &Snapshot, name: &str) -> Result<()> {
    let id = || col("id");
    let text = || col("name");
    let body = || col("body");
    let filters: Vec<Predicate> = match name {
        "by_id" | "by_zone" => vec![id().eq(3), id().between(6, 30).or(id().is_null())],
        "by_name" => vec![text().eq("name 3"), text().gt("name 1").or(text().is_null())],
        "by_pair" => vec![text().eq("name 3").and(id().gt(4))],
        "by_size" => vec![col("info").field("size").ne(1), col("info").field("size").is_null()],
        "by_bloom" => vec![body().eq("fields item11").or(body().is_null())],
        "by_tags" => vec![col("tags").has_all([1, 11]), !col("tags").has_any([0, 12])],
        "by_grams" => vec![body().contains("running"), body().matches("item1|foxes")],
        "by_part" => vec![text().contains("e 3"), !text().contains("ang")],
        "by_place" => vec![point("x", "y").intersects(Geometry::envelope(2.5, 0.0, 30.0, 6.5))],
        "by_words" => vec![body().has_words("fox item3"), body().has_phrase("red foxes", 1)],
        _ => Vec::new(),
    };
    let near = |column: &str| VectorQuery::new(column, vec![3.0, 1.0, 1.0, 0.0]).into();
    let searches: Vec<SearchQuery> = match name {
        "by_words" => vec![
            Match::new("body", "red field item4").into(),
            Match::new("body", "fax item1").fuzziness(1).into(),
            TextQuery::phrase("body", "running über", 0).into(),
        ],
        "by_vector" | "by_bits" => vec![near("vector")],
        "by_codes" => vec![near("rounded")],
        _ => Vec::new(),
    };
    let orders = match name {
        "by_name" => vec![Order::ascending("name"), Order::descending("name")],
        _ => Vec::new(),
    };
    let ids = || table.scan().select(["id"]);
    let scans = filters.into_iter().map(|filter| ids().filter(filter));
    let scans = scans.chain(orders.into_iter().map(|order| ids().order_by([order]).limit(3)));
    let searches =
        searches.into_iter().map(|query| table.search(query, 3).select(["id"]).collect());
    let outcomes: Vec<Result<_>> = scans.map(|scan| scan.collect()).chain(searches).collect();
    outcomes.into_iter().try_for_each(|outcome| outcome.map(drop))
}
