//! What a pattern requires of a text.

use regex_syntax::hir::{Class, Hir, HirKind};

use super::fold::{fold_case, fold_letter};

/// The substrings that a text must have, once its case is folded. Having them proves nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Literals {
    /// This one, as [`fold_case`] writes it.
    Text(Vec<u8>),
    /// Those of every part. With no part, nothing is required.
    All(Vec<Literals>),
    /// Those of some part.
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
                let (mut all, mut stretch) = (Vec::new(), String::new());
                for part in parts {
                    match only_match(part) {
                        Some(text) => stretch.push_str(&text),
                        None => {
                            all.extend([Self::text(&std::mem::take(&mut stretch)), Self::of(part)])
                        }
                    }
                }
                all.push(Self::text(&stretch));
                Self::All(all)
            }
            _ => Self::All(Vec::new()),
        }
    }
}

/// The text that `tree` matches, if there is just one but for its case.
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
