//! Creates a table with a hash index in the folder that is given, and prints the plan of a lookup.

use std::error::Error;

use fragmenta::arrow::array::record_batch;
use fragmenta::{Database, IndexSpec, col};
use fragmenta_custom_index::HashIndex;

fn main() -> Result<(), Box<dyn Error>> {
    let folder = std::env::args().nth(1).ok_or("usage: fragmenta-custom-index FOLDER")?;
    fragmenta_indexes::register(&HashIndex)?;

    let rows = record_batch!(("name", Utf8, [Some("Ada"), Some("Bo"), None, Some("Ada")]))?;
    let users = Database::open(&folder)?.create_table("users", rows)?;
    users.create_index("by_name", IndexSpec::new("hash", ["name"]).with("keys_per_bucket", 1))?;
    println!("{}", users.scan()?.filter(col("name").eq("Ada")).explain()?);
    Ok(())
}
