//! Shows why a text matches a query: its best passage, with the matches marked.

mod matches;
mod passage;

use fragmenta_filter::Analyzer;
use fragmenta_format::{Entity, Error, Result};
use fragmenta_indexes::count_option;

use self::matches::Target;
use super::{TextQuery, parse_options};

/// Marks the matches of a query in texts.
///
/// ```
/// use fragmenta_planner::{Highlighter, TextQuery};
///
/// let query = TextQuery::typed("body", "fox -red");
/// let highlighter = Highlighter::new(&query, Default::default(), "")?;
/// assert_eq!(highlighter.highlight("Red foxes & owls"), "Red <mark>foxes</mark> &amp; owls");
/// # Ok::<(), fragmenta_format::Error>(())
/// ```
#[derive(Debug)]
pub struct Highlighter {
    analyzer: Analyzer,
    targets: Vec<Target>,
    pre_tag: String,
    post_tag: String,
    max_length: usize,
}

impl Highlighter {
    /// Creates a highlighter for the words and phrases of `query`, whichever columns they name.
    /// `options` is text such as `pre_tag=[;post_tag=];max_length=80`.
    pub fn new(query: &TextQuery, analyzer: Analyzer, options: &str) -> Result<Self> {
        query.leaves()?;
        let mut new = Self {
            analyzer,
            targets: Target::all_in(query, analyzer)?,
            pre_tag: "<mark>".to_owned(),
            post_tag: "</mark>".to_owned(),
            max_length: 200,
        };
        for (name, value) in parse_options(options, &[';'])? {
            match name.as_str() {
                "pre_tag" => new.pre_tag = value.to_owned(),
                "post_tag" => new.post_tag = value.to_owned(),
                "max_length" => new.max_length = count_option("max_length", value)? as usize,
                other => {
                    let known = ["max_length", "post_tag", "pre_tag"];
                    return Err(Error::not_found(Entity::Option, other, known));
                }
            }
        }
        Ok(new)
    }

    /// Returns the passage of `text` that matches the most parts of the query, or the start of `text` if nothing
    /// matches. If the tags are HTML, the text is escaped.
    pub fn highlight(&self, text: &str) -> String {
        let found = matches::find(&self.targets, self.analyzer, text);
        let shown = passage::best(text, &found, self.max_length);
        let mut marks: Vec<std::ops::Range<usize>> = Vec::new();
        for found in &found {
            let span = found.span.start.max(shown.start)..found.span.end.min(shown.end);
            match marks.last_mut() {
                _ if span.is_empty() => {}
                Some(last) if span.start <= last.end => last.end = last.end.max(span.end),
                _ => marks.push(span),
            }
        }

        let mut out = String::from(if shown.start > 0 { "…" } else { "" });
        let mut done = shown.start;
        for mark in marks {
            self.push_text(&text[done..mark.start], &mut out);
            out.push_str(&self.pre_tag);
            done = mark.end;
            self.push_text(&text[mark], &mut out);
            out.push_str(&self.post_tag);
        }
        self.push_text(&text[done..shown.end], &mut out);
        out + if shown.end < text.len() { "…" } else { "" }
    }

    fn push_text(&self, text: &str, out: &mut String) {
        let is_html = [&self.pre_tag, &self.post_tag].iter().any(|tag| tag.contains('<'));
        for letter in text.chars() {
            match letter {
                '&' if is_html => out.push_str("&amp;"),
                '<' if is_html => out.push_str("&lt;"),
                '>' if is_html => out.push_str("&gt;"),
                '"' if is_html => out.push_str("&quot;"),
                '\'' if is_html => out.push_str("&#39;"),
                _ => out.push(letter),
            }
        }
    }
}
