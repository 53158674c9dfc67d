//! Rewords serde's errors about a query's JSON, which speak of Rust's variants, fields and types.
//!
//! `serde_json` keeps only the text of such an error, so the text is what this module matches.

/// Says which part of the query is wrong, and what it should be.
pub(super) fn describe(error: &serde_path_to_error::Error<serde_json::Error>) -> String {
    let cause = error.inner();
    let place = match error.path().iter().len() {
        0 => "the query".to_owned(),
        _ => format!("'{}'", error.path()),
    };
    let text = cause.to_string();
    let position = format!(" at line {} column {}", cause.line(), cause.column());
    let text = text.strip_suffix(&position).unwrap_or(&text);
    let (problem, expected) = text.rsplit_once(", expected ").unwrap_or((text, ""));
    let choices = || expected.trim_start_matches("one of ").replace('`', "'");

    if cause.is_syntax() {
        format!(
            r#"{place} must be one kind of query with its settings, as in {{"match": {{"query": "fox"}}}}"#
        )
    } else if problem == "invalid type: unit variant" {
        format!("{place} needs an object of settings")
    } else if let Some(name) = problem.strip_prefix("unknown variant ") {
        format!("'{}' is not a kind of query; the kinds are {}", name.trim_matches('`'), choices())
    } else if problem.starts_with("unknown field ") {
        format!("{place} is not a setting; the settings there are {}", choices())
    } else if let Some(name) = problem.strip_prefix("missing field ") {
        format!("{place} needs the setting '{}'", name.trim_matches('`'))
    } else if let Some(name) = problem.strip_prefix("duplicate field ") {
        format!("{place} has the setting '{}' twice", name.trim_matches('`'))
    } else if let Some(("invalid type" | "invalid value", found)) = problem.split_once(": ") {
        format!("{place} must be {}, not {}", plain_type(expected), plain_value(found))
    } else {
        format!("{place} {text}")
    }
}

fn plain_type(expected: &str) -> &str {
    match expected {
        "u32" => "a whole number from 0 to 4294967295",
        "f64" => "a number",
        "a sequence" => "a list",
        other => other,
    }
}

/// serde writes a scalar after the name of its type, as in ``integer `-1` `` or `string "a"`.
fn plain_value(found: &str) -> &str {
    match found {
        "sequence" => "a list",
        "map" => "an object",
        _ => found.strip_prefix("string ").or_else(|| found.split('`').nth(1)).unwrap_or(found),
    }
}
