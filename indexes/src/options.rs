//! Validates an index's options, and fills in inherited values and defaults.

use fragmenta_format::{Addressing, Entity, Error, Options, Result};

use crate::{Method, OptionSpec};

pub(crate) const ADDRESSING: OptionSpec = OptionSpec::choice("addressing", &["address", "row_id"]);

/// Parses the value of an option that must be a whole number of at least 1.
pub fn count_option(name: &'static str, value: &str) -> Result<u32> {
    OptionSpec::optional_count(name).count_in(&[(name.to_owned(), value.to_owned())].into())
}

/// Validates `given`, and returns every option of `method` that applies, with defaults filled in.
///
/// `others` names the options that the caller handles itself. They only improve the suggestion for an unknown name.
pub fn resolve_options(
    method: &dyn Method,
    given: &Options,
    others: &[&'static str],
) -> Result<Options> {
    inherit_options(method, &Options::new(), given, others)
}

/// Like [`resolve_options`], but the `inherited` options take precedence over the defaults.
pub fn inherit_options(
    method: &dyn Method,
    inherited: &Options,
    given: &Options,
    others: &[&'static str],
) -> Result<Options> {
    let known = || method.options().iter().map(OptionSpec::name);
    if let Some(unknown) = given.keys().find(|name| !known().any(|known| known == *name)) {
        return Err(Error::not_found(
            Entity::Option,
            unknown,
            known().chain(others.iter().copied()),
        ));
    }
    let chosen: Options = inherited.clone().into_iter().chain(given.clone()).collect();
    let all: Options = method.dependent_defaults(&chosen).into_iter().chain(chosen).collect();
    let mut resolved = Options::new();
    for spec in method.options() {
        let value = spec.resolve(&all)?;
        match spec.requires.filter(|_| !spec.applies(&resolved)) {
            None => resolved.extend(value.map(|value| (spec.name().to_owned(), value))),
            Some((other, value)) if given.contains_key(spec.name()) => {
                return Err(Error::invalid(format!(
                    "option '{}' needs {other} = '{value}'",
                    spec.name()
                )));
            }
            Some(_) => {}
        }
    }
    method.check_given(given, &resolved)?;
    method.ranking(&resolved).map(|_| resolved)
}

/// Returns an index's `options`, overridden by `given` for one segment. Fails if `given` changes an option that is
/// fixed for the whole index.
pub fn override_options(
    method: &dyn Method,
    options: &Options,
    given: &Options,
    others: &[&'static str],
) -> Result<Options> {
    check_unchanged(method, options, given)?;
    inherit_options(method, options, given, others)
}

/// Fails if `given` changes an option that holds for the whole of an index with these `options`.
fn check_unchanged(method: &dyn Method, options: &Options, given: &Options) -> Result<()> {
    for spec in
        method.options().iter().filter(|spec| spec.is_fixed && given.contains_key(spec.name()))
    {
        let fixed = spec.resolve(options)?;
        if fixed != spec.resolve(given)? {
            return Err(Error::invalid(format!(
                "option '{}' is {} for the whole index; create the index again to change it",
                spec.name(),
                fixed.map_or("not set".to_owned(), |value| format!("'{value}'"))
            )));
        }
    }
    Ok(())
}

/// Returns the addressing that resolved options ask for. A method without that option uses row ids.
pub fn addressing(options: &Options) -> Addressing {
    match options.get(ADDRESSING.name()).map(String::as_str) {
        Some("address") => Addressing::Address,
        _ => Addressing::RowId,
    }
}
