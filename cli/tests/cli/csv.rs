//! CSV as people and spreadsheets write it.

use crate::sandbox::{Sandbox, imported};

const CLEAN: &str = "name,price,day,ok\nZoë,1234.5,2024-01-13,true\nJosé,-2.25,2024-02-01,false\n";

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[test]
fn every_ordinary_form_gives_the_clean_table() {
    let clean = imported("a.csv", CLEAN).unwrap();
    assert_eq!(clean.0, "Utf8 Float64 Date32 Boolean");
    let (header, rows) = CLEAN.split_once('\n').unwrap();
    let with = |one: &str, other: &str| format!("{header}\nZoë,{one}\nJosé,{other}\n");
    let texts = [
        CLEAN.replace(',', "|"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace(',', ", ").replace("1234.5", "\"1,234.5\""),
        CLEAN.replace('\n', ",\n"),
        format!("{header}\n{}", rows.replace('\n', ",\n")),
        format!("sep=;\r\n{}", CLEAN.replace(',', ";")),
        format!("Sales\n{CLEAN}"),
        format!("Sales; by day, 2024\n\n{CLEAN}"),
        format!("Sales,,,\n,,,\n{CLEAN},,,\n,,,\n"),
        format!("Exported,2024-05-01\nBy,Ann\n\n{CLEAN}"),
        format!("{header}\n{}", rows.replacen('\n', &format!("\n\u{feff}{header}\n"), 1)),
        with("\"1,234.5\",01/13/2024,Yes", "-2.25,2/1/2024,no"),
        with("1'234.5,13-Jan-2024,T", "−2.25,\"February 1, 2024\",F"),
        with("\"1 234,5\",2024/01/13,Y", "\"-2,25\",1 Feb 2024,N"),
        "name;price;day;ok\nZoë;1.234,5;13.01.2024;on\nJosé;-2,25;01.02.2024;OFF".into(),
    ];
    let latin: Vec<u8> = CLEAN.chars().map(|c| c as u8).collect();
    let encoded = [
        latin,
        utf16(&format!("\u{feff}{CLEAN}"), u16::to_le_bytes),
        utf16(&format!("\u{feff}{CLEAN}"), u16::to_be_bytes),
    ];
    for content in texts.map(String::into_bytes).into_iter().chain(encoded) {
        let shown = String::from_utf8_lossy(&content);
        assert_eq!(imported("a.csv", &content), Ok(clean.clone()), "{shown}");
    }
}

#[test]
fn what_is_ambiguous_names_the_flag_that_settles_it() {
    for (content, message, flags, rows) in [
        (
            &b"d\n01/02/2024"[..],
            "line 2: '01/02/2024' in column 'd' may be 2024-01-02 or 2024-02-01; give --date-order",
            "--date-order dmy",
            r#"{"d":"2024-02-01"}"#,
        ),
        (
            b"a;n\nx;1.234",
            "may be 1.234 or 1234; give --decimal",
            "--decimal comma",
            r#"{"a":"x","n":1234}"#,
        ),
        (
            b"a\tn\nx\t1,234",
            "may be 1234 or 1.234; give --decimal",
            "--decimal ,",
            r#"{"a":"x","n":1.234}"#,
        ),
        (
            b"a,b\n1,2\n,\n,\n",
            "it ends in 2 rows of bare delimiters",
            "--skip-blank-rows",
            r#"{"a":1,"b":2}"#,
        ),
        (b"d\n01/02/2024", "--date-order", "--type d=text", r#"{"d":"01/02/2024"}"#),
        (
            b"People\nname,city\nAnn,Rome",
            "--header-line",
            "--header-line 2",
            r#"{"name":"Ann","city":"Rome"}"#,
        ),
        (
            b"s\0\n\0a\0",
            "line 1: the header has NUL bytes; if the file is UTF-16, give --encoding",
            "--encoding utf-16le",
            r#"{"s":"a"}"#,
        ),
        (
            b"s\n\"Big\" Joe",
            "text follows a closing quote",
            "--no-quotes",
            r#"{"s":"\"Big\" Joe"}"#,
        ),
    ] {
        let error = imported("a.csv", content).unwrap_err();
        assert!(error.contains(message), "{error}");
        assert_eq!(imported(&format!("a.csv {flags}"), content).unwrap().1, rows);
    }
}

#[test]
fn an_encoding_is_guessed_and_bytes_outside_a_named_one_are_refused() {
    for (content, city) in [
        (&b"\xa3\xf3d\x9f i Plze\xf2"[..], "Łódź i Plzeň"),
        (b"\xcc\xee\xf1\xea\xe2\xe0", "Москва"),
    ] {
        let rows = imported("a.csv", [b"city\n", content].concat()).unwrap().1;
        assert_eq!(rows, format!(r#"{{"city":"{city}"}}"#));
    }
    for (flag, name) in [("utf-8", "UTF-8"), ("shift_jis", "Shift_JIS")] {
        let error = imported(&format!("a.csv --encoding {flag}"), b"s\na\n\xe9\n").unwrap_err();
        assert!(error.contains(&format!("line 3: it is not {name}")), "{error}");
    }
}

#[test]
fn quotes_are_escaped_by_doubling_or_by_a_backslash() {
    for (field, value) in [
        (r#""say \"hi\" twice""#, r#""say \"hi\" twice""#),
        (r#""5\", or \\""#, r#""5\", or \\""#),
        (r#""C:\dir\""#, r#""C:\\dir\\""#),
        (r#""a ""b"" \n" "#, r#""a \"b\" \\n""#),
    ] {
        let rows = imported("a.csv", format!("s,n\n{field},1\n")).unwrap().1;
        assert_eq!(rows, format!(r#"{{"s":{value},"n":1}}"#));
    }
    for field in [r#""a "b" c""#, r#""a \"b\" \n""#] {
        let error = imported("a.csv", format!("s,n\n{field},1\n")).unwrap_err();
        assert!(error.contains("line 2: text follows a closing quote"), "{error}");
    }
    let told = imported("a.csv --quote-escape backslash", "s\n\"a\\\\b\"");
    assert_eq!(told.unwrap().1, r#"{"s":"a\\b"}"#);
}

#[test]
fn a_row_of_nulls_is_a_row_unless_a_spreadsheet_padded_the_file() {
    let count = |file: &str, content: &str| imported(file, content).unwrap().1.lines().count();
    assert_eq!(imported("a.csv", "n\n1\n\n3\n").unwrap().1, "{\"n\":1}\n{\"n\":null}\n{\"n\":3}");
    assert_eq!(count("a.csv", "n\r\n\r\n1\r\n\r\n\r\n3\r\n\r\n"), 6);
    assert_eq!(count("a.csv", "s\n\"a\n\nb\"\n\nc"), 3);
    assert_eq!(count("a.csv --skip-blank-rows", "n\n1\n\n3\n\n"), 2);
    assert_eq!(count("a.csv", "a,b\n1,x\n\n,\n2,y\n,\n"), 4);
    assert_eq!(count("a.csv --skip-blank-rows", "a,b\n1,x\n,\n"), 1);
    assert_eq!(count("a.csv", "a,b\r\n1,x\r\n,\r\n"), 1);
    assert_eq!(count("a.csv --keep-every-row", "a,b\r\n1,x\r\n,\r\n"), 2);
}

#[test]
fn a_doubt_is_settled_by_the_rest_of_the_file() {
    for (content, rows) in [
        ("a;b\n1.234;2,5", r#"{"a":1234,"b":2.5}"#),
        ("a;b\n1.234;2.5", r#"{"a":1.234,"b":2.5}"#),
        ("a,b\n1.234,\"1,234\"", r#"{"a":1.234,"b":1234}"#),
        ("a,b\n1/2/2024 1:05 PM,25/2/2024", r#"{"a":"2024-02-01T13:05:00","b":"2024-02-25"}"#),
    ] {
        assert_eq!(imported("a.csv", content).unwrap().1, rows);
    }
}

#[test]
fn what_only_looks_typed_stays_text() {
    for values in [
        "NO\nNO",
        "F\nM",
        "192.168.100.200",
        "601 234 567",
        "1.2.3",
        "1/2/24",
        "13/01/2024\n01/13/2024",
        "a|b\nc|d",
    ] {
        let (types, rows) = imported("a.csv", format!("s\n{values}")).unwrap();
        let expected = Vec::from_iter(values.lines().map(|value| format!(r#"{{"s":"{value}"}}"#)));
        assert_eq!((types.as_str(), rows), ("Utf8", expected.join("\n")));
    }
}

#[test]
fn flags_take_the_place_of_guesses() {
    for (flags, content, rows) in [
        ("--columns a,b", "1,x", r#"{"a":1,"b":"x"}"#),
        ("--null - --null ?", "a,b,c\n-,?,1", r#"{"a":null,"b":null,"c":1}"#),
        ("--trim false", "a, b\n1, x", r#"{"a":1,"b":" x"}"#),
        ("--trim true", "a,b\n1, x ", r#"{"a":1,"b":"x"}"#),
        ("--keep-every-row", "a,b\na,b", r#"{"a":"a","b":"b"}"#),
        ("--delimiter :", "a:b\n1:2", r#"{"a":1,"b":2}"#),
        ("--format json", "{\"a\":1}", r#"{"a":1}"#),
        ("--type A=float --type b=boolean", "a,b\n1,0", r#"{"a":1.0,"b":false}"#),
    ] {
        assert_eq!(imported(&format!("a.csv {flags}"), content).unwrap().1, rows, "{flags}");
    }
    assert!(imported("a.csv --type c=date", "a\n1").unwrap_err().contains("'c' does not exist"));
    assert!(imported("a.jsonl --decimal comma", "{}").unwrap_err().contains("no file is either"));
}

#[test]
fn an_import_says_what_it_guessed() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", b"Caf\xe9\n\nn;n\n1,5;2\n;\n");
    let said = sandbox.command(&["import", "db", "t", "a.csv"]).output().unwrap().stderr;
    let expected = "\
note: a.csv: the encoding is windows-1252 (--encoding)
note: a.csv: the delimiter is ';' (--delimiter)
note: a.csv: the header is on line 3 (--header-line)
note: a.csv: another column 'n' is called 'n_2'
note: a.csv: skipped 1 blank row (--keep-every-row)
note: a.csv: in column 'n', '1,5' is 1.5 (--decimal, --type)
Columns: n Float64, n_2 Int64
";
    assert_eq!(String::from_utf8(said).unwrap(), expected);
}

#[test]
fn an_append_follows_the_files_spelling_and_the_tables_types() {
    let sandbox = Sandbox::new();
    sandbox.sql("CREATE TABLE t (price DECIMAL(7, 2), day DATE, code STRING)").unwrap();
    let append = |content: &str, flags: &[&str]| {
        sandbox.write("a.csv", content);
        sandbox.run(&[&["import", "db", "t", "a.csv"], flags].concat())
    };
    assert!(append("day\n01/02/2024", &[]).unwrap_err().contains("--date-order"));
    assert!(
        append("price;day\n1,5;\n2,5;\n3.5;", &[]).unwrap_err().contains("line 4: column 'price'")
    );
    assert!(append("code\n1", &["--type", "code=integer"]).unwrap_err().contains("cannot change"));
    append("Code;DAY;price\n1.234;13.02.2024;1.000,25", &[]).unwrap();
    let rows = sandbox.run(&["sql", "db", "-c", "SELECT * FROM t", "--format", "csv"]);
    assert_eq!(rows.unwrap(), "price,day,code\n1000.25,2024-02-13,1.234");
}
