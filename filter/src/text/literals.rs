//! Extracts the substrings that every match of a pattern must contain, so that an index can find
//! candidates.

use regex_syntax::hir::{Class, Hir, HirKind};

use super::fold::{fold_case, fold_letter};

/// The substrings that a case-folded text must contain to match a pattern. Containing them is
/// necessary, but not sufficient.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Literals {
    /// This substring is required, as folded by [`fold_case`].
    Text(Vec<u8>),
    /// Every part is required. An empty list requires nothing.
    All(Vec<Literals>),
    /// At least one part is required.
    Any(Vec<Literals>),
}

impl Literals {
    /// Requires `text`.
    pub fn text(text: &str) -> Self {
        let mut folded = Vec::new();
        fold_case(text, &mut folded);
        Self::Text(folded)
    }

    pub(super) fn of(tree: &Hir) -> Self {
        if let Some(text) = only_match(tree) {
            return Self::text(&text);
        }
        match tree.kind() {
            HirKind::Capture(group) => Self::of(&group.sub),
            HirKind::Repetition(repeated) if repeated.min > 0 => Self::of(&repeated.sub),
            HirKind::Alternation(branches) => Self::Any(branches.iter().map(Self::of).collect()),
            HirKind::Concat(parts) => {
                let mut all = Vec::new();
                let mut literal = String::new();
                for part in parts {
                    match only_match(part) {
                        Some(text) => literal.push_str(&text),
                        None => {
                            all.extend([Self::text(&std::mem::take(&mut literal)), Self::of(part)])
                        }
                    }
                }
                all.push(Self::text(&literal));
                Self::All(all)
            }
            _ => Self::All(Vec::new()),
        }
    }
}

/// Returns the only text that `tree` matches, ignoring case, or `None` if there may be several.
fn only_match(tree: &Hir) -> Option<String> {
    match tree.kind() {
        HirKind::Empty | HirKind::Look(_) => Some(String::new()),
        HirKind::Literal(literal) => String::from_utf8(literal.0.to_vec()).ok(),
        HirKind::Class(Class::Unicode(class)) => {
            let mut letters =
                class.iter().flat_map(|range| range.start()..=range.end()).map(fold_letter);
            let first = letters.next()?;
            letters.all(|letter| letter == first).then(|| first.into())
        }
        HirKind::Capture(group) => only_match(&group.sub),
        HirKind::Concat(parts) => parts.iter().map(only_match).collect(),
        _ => None,
    }
}
