//! Turns DataFusion's many wordings for a missing feature into the subject of "… is not supported".

use datafusion::error::DataFusionError;

/// Parts of the messages that are dumps of a plan or a syntax tree, and what to say instead.
const DUMPS: [(&str, &str); 4] = [
    ("<subquery>", "a correlated subquery of this shape, which a join could replace,"),
    ("Physical plan does not support logical expression", "an expression in this position"),
    ("Unsupported ast node", "this kind of expression or table"),
    ("not supported by ExprPlanner", "this kind of expression"),
];

/// The phrases with which a message says that its subject is missing. A longer phrase precedes its parts.
const VERDICTS: [&str; 11] = [
    " is not supported yet",
    " is not yet supported",
    " is not supported",
    " is not implemented",
    " are not yet supported",
    " are not supported",
    " are not available",
    " not supported yet",
    " not supported",
    " not implemented yet",
    " not implemented",
];

/// Words that mark a message as a whole sentence, which cannot serve as a subject.
const SENTENCE_WORDS: [&str; 7] = ["only", "must", "not", "cannot", "can't", "requires", "exceeds"];

/// Returns a noun phrase for the feature that the `text` of a `NotImplemented` error is about.
pub(super) fn missing_feature(text: &str) -> String {
    let text = text.split(DataFusionError::BACK_TRACE_SEP).next().unwrap_or(text);
    if let Some((_, feature)) = DUMPS.iter().find(|(part, _)| text.contains(part)) {
        return (*feature).to_owned();
    }
    let text = match text.split_once(": ") {
        Some((message, dump)) if dump.contains('{') => message,
        _ => text,
    };
    if let Some(feature) = text.strip_prefix("Unsupported ") {
        return format!("the {}", feature.replacen(": ", " ", 1));
    }
    if let Some((subject, rest)) = VERDICTS.iter().find_map(|verdict| text.split_once(verdict)) {
        let subject = subject.trim_start_matches("Support for ");
        // Only a qualifier such as "with DISTINCT ON" belongs to the subject.
        let qualifier = if rest.starts_with(' ') { rest.trim_end() } else { "" };
        return format!("the use of {subject}{qualifier}");
    }
    match text.split(' ').any(|word| SENTENCE_WORDS.contains(&word.to_lowercase().as_str())) {
        true => format!("this form of the statement ({text})"),
        false => text.to_owned(),
    }
}
