//! The options of an fts index, and the analyzer that they describe.

use fragmenta_filter::{Analyzer, LANGUAGES, Tokenizer};
use fragmenta_format::{Error, Options, Result};

use crate::OptionSpec;

const BASE_TOKENIZER: OptionSpec = OptionSpec::choice(
    "base_tokenizer",
    &["standard", "simple", "whitespace", "raw", "ngram", "icu", "jieba"],
);
const LANGUAGE: OptionSpec = OptionSpec::choice("language", LANGUAGES);
const MAX_TOKEN_LENGTH: OptionSpec = OptionSpec::optional_count("max_token_length").fixed();
const LOWER_CASE: OptionSpec = OptionSpec::flag("lower_case", true);
const STEM: OptionSpec = OptionSpec::flag("stem", true);
const REMOVE_STOP_WORDS: OptionSpec =
    OptionSpec::choice("remove_stop_words", &["except_in_phrases", "true", "false"]);
const ASCII_FOLDING: OptionSpec = OptionSpec::flag("ascii_folding", true);
const WITH_POSITION: OptionSpec = OptionSpec::flag("with_position", true);
const MIN_NGRAM_LENGTH: OptionSpec = OptionSpec::count("min_ngram_length", 3).fixed();
const MAX_NGRAM_LENGTH: OptionSpec = OptionSpec::count("max_ngram_length", 3).fixed();
const PREFIX_ONLY: OptionSpec = OptionSpec::flag("prefix_only", false);

/// Records which set of defaults was filled into a definition. A definition without this option has
/// [`FIRST_DEFAULTS`].
const DEFAULTS_VERSION: OptionSpec = OptionSpec::choice("defaults_version", &["2"]);

/// The first release's values for the defaults that later changed.
const FIRST_DEFAULTS: [(&str, &str); 4] = [
    ("base_tokenizer", "simple"),
    ("max_token_length", "40"),
    ("remove_stop_words", "true"),
    ("stem", "true"),
];

pub(super) const ALL: &[OptionSpec] = &[
    BASE_TOKENIZER,
    LANGUAGE,
    MAX_TOKEN_LENGTH,
    LOWER_CASE,
    STEM,
    REMOVE_STOP_WORDS,
    ASCII_FOLDING,
    WITH_POSITION,
    MIN_NGRAM_LENGTH,
    MAX_NGRAM_LENGTH,
    PREFIX_ONLY,
    DEFAULTS_VERSION,
];

const NGRAM_OPTIONS: [OptionSpec; 3] = [MIN_NGRAM_LENGTH, MAX_NGRAM_LENGTH, PREFIX_ONLY];

/// The maximum n-gram length. Each character starts one gram of every length, so the index grows with this limit.
const LONGEST_NGRAM: u32 = 64;

fn is_ngram(options: &Options) -> bool {
    options.get(BASE_TOKENIZER.name()).is_some_and(|name| name.eq_ignore_ascii_case("ngram"))
}

/// Turns off stemming and stop words by default for the ngram tokenizer, because a gram is not a word.
pub(super) fn dependent_defaults(options: &Options) -> Options {
    let off = [STEM, REMOVE_STOP_WORDS].map(|spec| (spec.name().to_owned(), "false".to_owned()));
    off.into_iter().filter(|_| is_ngram(options)).collect()
}

/// Fails if an ngram option has a value other than its default while the tokenizer is not `ngram`.
pub(super) fn check_given(given: &Options, resolved: &Options) -> Result<()> {
    for spec in NGRAM_OPTIONS.iter().filter(|_| !is_ngram(resolved)) {
        if spec.resolve(given)? != spec.resolve(&Options::new())? {
            let name = spec.name();
            return Err(Error::invalid(format!("option '{name}' needs base_tokenizer = 'ngram'")));
        }
    }
    Ok(())
}

/// Returns the options of a definition that differ from the defaults that were filled into it.
pub(super) fn chosen(options: &Options) -> Options {
    let defaults = match options.contains_key(DEFAULTS_VERSION.name()) {
        true => dependent_defaults(options),
        false => FIRST_DEFAULTS.map(|(name, value)| (name.to_owned(), value.to_owned())).into(),
    };
    let unless_default = |spec: &OptionSpec| {
        let (name, value) = options.get_key_value(spec.name())?;
        let is_default = spec.resolve(&defaults).ok()?.as_ref() == Some(value);
        (!is_default).then(|| (name.clone(), value.clone()))
    };
    ALL.iter().filter_map(unless_default).collect()
}

/// A later index inherits every chosen option except `with_position`, which does not change a column's terms.
pub(super) fn inherited(earlier: &Options) -> Options {
    chosen(earlier).into_iter().filter(|(name, _)| name != WITH_POSITION.name()).collect()
}

pub(super) fn analyzer(given: &Options) -> Result<Analyzer> {
    let options: &Options = &dependent_defaults(given).into_iter().chain(given.clone()).collect();
    let min = MIN_NGRAM_LENGTH.count_in(options)?;
    let max = MAX_NGRAM_LENGTH.count_in(options)?;
    if !(min..=LONGEST_NGRAM).contains(&max) {
        return Err(Error::invalid(format!(
            "option 'max_ngram_length' must be from min_ngram_length, which is {min}, to {LONGEST_NGRAM}, not {max}"
        )));
    }
    let grams = Tokenizer::NGram { min, max, prefix_only: PREFIX_ONLY.flag_in(options)? };
    let mut analyzer = Analyzer::default();
    analyzer.tokenizer = [
        Tokenizer::Standard,
        Tokenizer::Simple,
        Tokenizer::Whitespace,
        Tokenizer::Raw,
        grams,
        Tokenizer::Icu,
        Tokenizer::Jieba,
    ][BASE_TOKENIZER.choice_in(options)?];
    analyzer.language = LANGUAGE.choice_in(options)?;
    analyzer.max_token_length = MAX_TOKEN_LENGTH.optional_count_in(options)?.unwrap_or(u32::MAX);
    analyzer.lower_case = LOWER_CASE.flag_in(options)?;
    analyzer.stem = STEM.flag_in(options)?;
    (analyzer.remove_stop_words, analyzer.stop_words_in_phrases) =
        [(true, true), (true, false), (false, true)][REMOVE_STOP_WORDS.choice_in(options)?];
    analyzer.ascii_folding = ASCII_FOLDING.flag_in(options)?;
    analyzer.with_position = WITH_POSITION.flag_in(options)?;
    Ok(analyzer)
}
