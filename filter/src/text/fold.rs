//! Case folding that agrees with `ILIKE`.

use std::sync::LazyLock;

use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, HirKind};

/// The version of the output of [`fold_case`].
pub const FOLDING_VERSION: u32 = 1;

/// Maps each character, up to the last cased one, to the lowest character that matches it when case
/// is ignored.
///
/// The table is built from the data that regular expressions use. Lower-casing would not work,
/// because it keeps ς distinct from σ, and ſ from s.
static FOLDED: LazyLock<Vec<char>> = LazyLock::new(|| {
    let cased =
        regex_syntax::parse(r"[\p{Cased}\p{Changes_When_Casemapped}]").map(|tree| tree.into_kind());
    let Ok(HirKind::Class(Class::Unicode(cased))) = cased else {
        unreachable!("the pattern is a class")
    };
    let mut table = Vec::new();
    for letter in cased.iter().flat_map(|range| range.start()..=range.end()) {
        table.extend(
            (table.len() as u32..letter as u32)
                .map(|code| char::from_u32(code).unwrap_or_default()),
        );
        let mut alike = ClassUnicode::new([ClassUnicodeRange::new(letter, letter)]);
        alike.case_fold_simple();
        table.push(alike.ranges()[0].start());
    }
    table
});

pub(super) fn fold_letter(letter: char) -> char {
    match letter.is_ascii() {
        true => letter.to_ascii_uppercase(),
        false => FOLDED.get(letter as usize).copied().unwrap_or(letter),
    }
}

/// Appends the case-folded `text` to `folded`. Texts that differ only in case produce the same
/// bytes.
pub fn fold_case(text: &str, folded: &mut Vec<u8>) {
    if text.is_ascii() {
        return folded.extend(text.bytes().map(|byte| byte.to_ascii_uppercase()));
    }
    for letter in text.chars() {
        folded.extend_from_slice(fold_letter(letter).encode_utf8(&mut [0; 4]).as_bytes());
    }
}
