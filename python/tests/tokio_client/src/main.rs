//! Prints what a program sees through `tokio-postgres`. Its argument is a connection string.
//!
//! This driver asks for the types of all parameters and columns before it runs a statement, and sends values in binary.

use std::time::{Duration, SystemTime};

use tokio_postgres::{Error, NoTls};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let (mut client, connection) =
        tokio_postgres::connect(&std::env::args().nth(1).unwrap_or_default(), NoTls).await?;
    tokio::spawn(connection);
    for text in [
        "SELECT * FROM items WHERE id = $1 AND made > $2 AND price BETWEEN $3 AND $4 LIMIT $5",
        "SELECT count(*), max(weight) FROM items WHERE id = ANY($1) OR name LIKE $2",
        "INSERT INTO items (id, seen, tags) VALUES ($1, $2, $3) RETURNING id",
        "UPDATE items SET weight = weight * $1 WHERE id IN ($2, $3)",
        "DELETE FROM items WHERE id = $1::INT",
    ] {
        let statement = client.prepare(text).await?;
        let columns = statement
            .columns()
            .iter()
            .map(|column| format!("{} {}", column.name(), column.type_()));
        println!(
            "{:?} {:?}",
            statement.params(),
            Vec::from_iter(columns).join(", ").replace("varchar", "text")
        );
    }

    let transaction = client.transaction().await?;
    let insert = transaction
        .prepare("INSERT INTO items (id, name, seen, tags) VALUES ($1, $2, $3, $4)")
        .await?;
    let seen = SystemTime::UNIX_EPOCH + Duration::from_micros(1_700_000_000_123_456);
    for (id, name) in [(7_i64, "seven"), (8, "eight")] {
        println!(
            "{}",
            transaction.execute(&insert, &[&id, &name, &seen, &vec![Some("a"), None]]).await?
        );
    }
    let portal = transaction
        .bind("SELECT id, seen, tags FROM items WHERE id > $1 ORDER BY id", &[&0_i64])
        .await?;
    for _ in 0..3 {
        let rows = transaction.query_portal(&portal, 3).await?;
        let values = rows.iter().map(|row| (row.get(0), row.get(1), row.get(2)));
        println!(
            "{:?}",
            Vec::<(i64, Option<SystemTime>, Option<Vec<Option<&str>>>)>::from_iter(values)
        );
    }
    transaction.commit().await?;

    let duplicate =
        client.execute(&insert, &[&9_i64, &"seven", &seen, &None::<Vec<&str>>]).await.err();
    println!(
        "{:?}",
        duplicate
            .as_ref()
            .and_then(Error::as_db_error)
            .map(|error| (error.code(), error.constraint()))
    );
    let (first, second) = tokio::try_join!(
        client.query_one("SELECT count(*) FROM items", &[]),
        client.query_one("SELECT 'b'", &[])
    )?;
    println!("{} {}", first.get::<_, i64>(0), second.get::<_, &str>(0));
    Ok(())
}
