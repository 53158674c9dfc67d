//! The hints in error messages, and the kinds of converted errors.

use std::io;

use arrow::error::ArrowError;
use fragmenta_format::{Entity, Error, Properties};

#[test]
fn only_a_close_name_is_suggested() {
    let message =
        |entity, name| Error::not_found(entity, name, ["stem", "metric", "stem"]).to_string();
    assert_eq!(
        message(Entity::Option, "metirc"),
        "option 'metirc' does not exist; did you mean 'metric'?"
    );
    assert_eq!(
        message(Entity::Option, "colour"),
        "option 'colour' does not exist; the valid names are: stem, metric"
    );
    assert_eq!(message(Entity::Column, "colour"), "column 'colour' does not exist");
}

#[test]
fn a_shared_prefix_does_not_make_two_options_close() {
    let error = Properties::check("global-index.colored", Some("true")).unwrap_err().to_string();
    assert!(error.contains("the valid names are: global-index.enabled, "), "{error}");
}

#[test]
fn a_misspelt_property_is_not_stored_as_a_note() {
    for (name, meant) in [
        ("history.retension", "history.retention"),
        ("history_retention", "history.retention"),
        ("dynamic_partition_overwrite", "dynamic-partition-overwrite"),
    ] {
        let error = Properties::check(name, Some("x")).unwrap_err().to_string();
        assert!(error.ends_with(&format!("did you mean '{meant}'?")), "{error}");
        assert!(Properties::check(name, None).is_ok(), "a stored note can be unset");
    }
    assert!(Properties::check("history.author", Some("x")).is_ok());
}

#[test]
fn arrow_errors_keep_their_kinds() {
    let from_io = |kind| Error::from(ArrowError::from(io::Error::from(kind)));
    assert!(matches!(from_io(io::ErrorKind::StorageFull), Error::Io(_)));
    assert!(matches!(from_io(io::ErrorKind::InvalidData), Error::InvalidInput { .. }));
    assert!(matches!(ArrowError::MemoryError("no room".into()).into(), Error::MemoryLimit { .. }));
    assert!(matches!(ArrowError::DivideByZero.into(), Error::InvalidInput { .. }));
    assert!(matches!(
        ArrowError::ExternalError(Box::new(Error::Cancelled)).into(),
        Error::Cancelled
    ));
}
