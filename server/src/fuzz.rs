//! Gives each parser damaged copies of valid inputs. Any error will do, but a panic will not.
//!
//! `FUZZ_ROUNDS` sets how many copies each input has.

use fragmenta_postgres::{Cells, Column, Type, Zone, parameter};

use crate::copy::{Format, RowReader};
use crate::scram::{Exchange, Verifier};
use crate::wire::{Message, StartupMessage};

/// Calls `accepts` on each of `seeds` and on damaged copies. Fails unless it accepts some, and refuses some.
fn fuzz(seeds: &[&[u8]], accepts: impl Fn(&[u8]) -> bool) {
    const ODD: [&[u8]; 9] = [
        b"\0",
        b"\xff\xff\xff\xff",
        b"\x7f\xff\xff\xff",
        b"\x80\0\0\0",
        b"\\",
        b"\"",
        b"-",
        b"99999999999",
        "é".as_bytes(),
    ];
    let rounds = std::env::var("FUZZ_ROUNDS").map_or(300, |rounds| rounds.parse().unwrap());
    let (mut random, mut outcomes) = (fastrand::Rng::with_seed(25), [false; 2]);
    for (seed, round) in seeds.iter().flat_map(|seed| (0..rounds).map(move |round| (seed, round))) {
        let mut input = seed.to_vec();
        for _ in 0..random.usize(1..4).min(round) {
            let (start, byte) = (random.usize(..=input.len()), [random.u8(..)]);
            let new = [&byte, &b""[..], ODD[random.usize(..ODD.len())]][random.usize(..3)];
            let end = start + [new.len(), random.usize(..3)][random.usize(..2)];
            input.splice(start..end.min(input.len()), new.iter().copied());
        }
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| accepts(&input)));
        outcomes[usize::from(outcome.unwrap_or_else(|_| panic!("on {}", input.escape_ascii())))] =
            true;
    }
    assert_eq!(outcomes, [true; 2]);
}

#[test]
fn messages() {
    fuzz(&[b"\0\x03\0\0user\0ada\0\0", b"\x04\xd2\x16\x2e\0\0\0\x01\0\0\0\x02"], |body| {
        StartupMessage::parse(body).is_ok()
    });
    let seeds: [&[u8]; 5] = [
        b"Ps\0SELECT $1\0\0\x01\0\0\0\x17",
        b"Bp\0s\0\0\x01\0\x01\0\x01\0\0\0\x01a\0\x01\0\0",
        b"DPp\0",
        b"Ep\0\0\0\0\x05",
        b"QSELECT 1\0",
    ];
    fuzz(&seeds, |message| {
        message.split_first().is_some_and(|(kind, body)| Message::parse(*kind, body).is_ok())
    });
}

#[test]
fn logins() {
    let verifier = Verifier::new("password");
    fuzz(&[b"SCRAM-SHA-256\0\0\0\0\x0cn,,n=,r=abcd"], |body| {
        let exchange = Message::sasl_start(body)
            .and_then(|(_, first)| Exchange::start(verifier.clone(), first));
        exchange.map(|exchange| assert_eq!(exchange.finish(body), None)).is_ok()
    });
    fuzz(&[verifier.to_string().as_bytes()], |text| {
        Verifier::parse(&String::from_utf8_lossy(text)).is_some()
    });
}

#[test]
fn commands() {
    let seeds: [&[u8]; 6] = [
        b"DECLARE c BINARY NO SCROLL CURSOR WITH HOLD FOR SELECT 'a';\nCLOSE c",
        b"FETCH FORWARD 5 FROM c WITH (timeout = '1s')",
        b"COPY db.t (a, \"B\") FROM STDIN WITH (FORMAT csv, DELIMITER ';', NULL E'\\\\N')",
        b"COPY (SUBSCRIBE t AS OF 5) TO STDOUT CSV HEADER",
        b"SET SESSION TIME ZONE 'UTC'; SET search_path TO db, pg_catalog; DEALLOCATE ALL",
        b"SELECT c.oid::regclass, array_upper(x, 1) FROM pg_catalog.pg_class c WHERE a OPERATOR(pg_catalog.~) 'b'",
    ];
    fuzz(&seeds, |text| crate::commands::parse(&String::from_utf8_lossy(text)).is_ok());
}

#[test]
fn copied_rows_do_not_depend_on_how_the_data_is_split() {
    let seeds: [(&str, &[u8]); 3] = [
        ("text", b"1\ta\\tb\\x41\\101\r\n\\N\t\\\n\n\\.\n"),
        ("csv", b"1,\"a\"\"\nb\"\r\n,\"\"\n"),
        ("binary", b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0\0\x02\0\0\0\x01a\xff\xff\xff\xff\xff\xff"),
    ];
    for (name, seed) in seeds {
        let read = |data: &[u8], step: usize| {
            let (mut reader, mut rows) = (
                RowReader::new(Format::new(&[("format".into(), name.into())]).unwrap()),
                Vec::new(),
            );
            let mut keep = |row| {
                rows.push(row);
                Ok(())
            };
            data.chunks(step)
                .try_for_each(|part| reader.push(part, &mut keep))
                .and_then(|()| reader.finish(keep))
                .ok()
                .map(|()| rows)
        };
        let truncated = &seed[..4];
        fuzz(&[seed, truncated, b"\\"], |data| {
            assert_eq!(read(data, 1), read(data, 1000));
            read(data, 1).is_some_and(|rows| !rows.is_empty())
        });
    }
}

#[test]
fn values() {
    let seeds: [&[u8]; 12] = [
        b"-12.50e3",
        b"12",
        b"\\x00ff",
        b"2024-02-29 12:30:00.5+05:30",
        b"1 year 2 mons -3 days 04:05:06.7",
        b"{1,NULL,\"2\\\"\"}",
        b"\0\0\0\x07",
        b"\0\0\0\0\0\0\0\x07",
        b"\0\0\0\0\0\0\0\x07\0\0\0\x01\0\0\0\x02",
        b"\0\x02\0\0\x40\0\0\x02\0\x07\x13\x88",
        b"\0\0\0\x01\0\0\0\0\0\0\0\x17\0\0\0\x01\0\0\0\x01\0\0\0\x04\0\0\0\x07",
        b"12:30:00",
    ];
    let zone = Zone::named("America/St_Johns").unwrap();
    fuzz(&seeds, |bytes| {
        let kinds = Type::all().flat_map(|kind| [(kind, false), (kind, true)]);
        let accepted = kinds.filter_map(|(kind, is_binary)| {
            parameter(kind, is_binary, Some(bytes.to_vec()), &zone).ok()
        });
        let send = |values: datafusion::arrow::array::ArrayRef| {
            let field =
                datafusion::arrow::datatypes::Field::new("value", values.data_type().clone(), true);
            for is_binary in [false, true] {
                let cells = Cells::new(&values, &Column { is_binary, ..Column::of(&field) }, &zone);
                let _ = cells.and_then(|cells| Cells::write_row(&[cells], 0, &mut Vec::new()));
            }
        };
        // Text, `varchar`, `json` and `bytea` take almost anything, in either format.
        accepted.map(send).count() > 8
    });
}
