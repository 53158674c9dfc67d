//! The JSON form of a full-text query.

use fragmenta_format::Error;
use fragmenta_planner::{Match, TextQuery};

fn fox(column: &str) -> Match {
    Match::new(column, "fox")
}

#[test]
fn every_form_parses_to_the_query_that_the_builders_make() {
    let mut fuzzy = fox("title").all_words().fuzziness(2).boost(1.5);
    fuzzy.prefix_length = 1;
    fuzzy.max_expansions = 3;
    let forms: [(&str, TextQuery); 8] = [
        ("{{ name }}", Match::new("body", "{{ name }}").into()),
        (r#"{"match": {"query": "fox", "column": null, "boost": null}}"#, fox("body").into()),
        (
            r#"{"match": {"query": "fox", "column": "title", "operator": "AND", "fuzziness": 2,
                "boost": 1.5, "prefix_length": 1, "max_expansions": 3}}"#,
            fuzzy.into(),
        ),
        (r#"{"match_phrase": {"query": "a b", "slop": 2}}"#, TextQuery::phrase("body", "a b", 2)),
        (
            r#"{"multi_match": {"query": "fox", "columns": ["a", "b"], "boosts": [2, 0.5], "fuzziness": 1}}"#,
            TextQuery::Best(vec![
                fox("a").fuzziness(1).boost(2.0).into(),
                fox("b").fuzziness(1).boost(0.5).into(),
            ]),
        ),
        (
            r#"{"multi_match": {"query": "fox", "columns": ["a"]}}"#,
            TextQuery::Best(vec![fox("a").into()]),
        ),
        (
            r#"{"boolean": {"must": {"match": {"query": "fox", "boost": 0.5}}, "must_not": null,
                "should": [{"match": {"query": "fox", "column": "b"}}], "column": "a"}}"#,
            TextQuery::Boolean {
                must: vec![fox("a").boost(0.5).into()],
                should: vec![fox("b").into()],
                must_not: Vec::new(),
            },
        ),
        (
            r#"{"boost": {"positive": {"match": {"query": "fox"}}, "negative": {"match": {"query": "fox"}}}}"#,
            TextQuery::Boost {
                positive: Box::new(fox("body").into()),
                negative: Box::new(fox("body").into()),
                negative_boost: 0.5,
            },
        ),
    ];
    for (text, expected) in forms {
        assert_eq!(
            format!("{:?}", TextQuery::parse("body", text).unwrap()),
            format!("{expected:?}")
        );
    }
}

fn nested(depth: usize) -> String {
    let open = r#"{"boolean": {"must": "#.repeat(depth);
    format!(r#"{open}{{"match": {{"query": "a"}}}}{}"#, "}}".repeat(depth))
}

#[test]
fn an_error_names_the_bad_key_or_value() {
    assert!(TextQuery::parse("body", &nested(62)).is_ok());
    for (text, expected) in [
        (r#"{"match": "#, "not valid JSON"),
        (nested(63).as_str(), "recursion limit"),
        (r#"{"mach": {"query": "a"}}"#, "'mach' is not a kind of query; the kinds are 'match', "),
        (r#"{"match": {}}"#, "'match' needs the setting 'query'"),
        (
            r#"{"match": {"query": "a", "fuzzyness": 1}}"#,
            "'match.fuzzyness' is not a setting; the settings there are 'query', ",
        ),
        (r#"{"match": {"query": "a", "query": "b"}}"#, "'match' has the setting 'query' twice"),
        (
            r#"{"match": {"query": "a", "fuzziness": -1}}"#,
            "'match.fuzziness' must be a whole number from 0 to 4294967295, not -1",
        ),
        (
            r#"{"match": {"query": "a", "operator": "xor"}}"#,
            r#"'match.operator' must be "or" or "and", not "xor""#,
        ),
        (r#"{"match": {"query": "a", "boost": "high"}}"#, r#"must be a number, not "high""#),
        (r#"{"match": {"query": null}}"#, "'match.query' must be a string, not null"),
        (r#"{"multi_match": {"query": "a", "columns": {}}}"#, "must be a list, not an object"),
        (
            r#"{"boost": {"positive": "match"}}"#,
            "'boost.positive.match' needs an object of settings",
        ),
        (r#"{"match_phrase": ["a", null, 1]}"#, "must be an object of settings, not a list"),
        (r#"{"match": {"query": "a"}, "match": {"query": "b"}}"#, "one kind"),
        (r#"{"boolean": {"must": {"match": {"query": "a"}, "boost": {}}}}"#, "one kind"),
        (
            r#"{"boolean": {"must": [{"match": {"query": 1}}]}}"#,
            "'boolean.must[0].match.query' must be a string, not 1",
        ),
        (
            r#"{"boost": {"positive": {"match": {"query": "a"}}}}"#,
            "'boost' needs the setting 'negative'",
        ),
        (r#"{"multi_match": {"query": "a", "columns": []}}"#, "'columns'"),
        (
            r#"{"multi_match": {"query": "a", "columns": ["a"], "boosts": []}}"#,
            "1 columns and 0 boosts",
        ),
    ] {
        let error = TextQuery::parse("body", text).unwrap_err();
        assert!(matches!(error, Error::InvalidInput { .. }), "{error}");
        assert!(error.to_string().contains(expected), "{error}");
    }
}
