//! The ways to name a part of a JSON value: a key, an index, a pointer such as `/a/0`, or a path such as `$.a[0]."b c"`.

use datafusion::common::{Result, exec_datafusion_err};

use super::document::Json;

#[derive(Clone)]
enum Step {
    Key(String),
    /// PostgreSQL reads `/a` as a key, and DuckDB as a pointer.
    KeyOrPointer(String),
    Index(i64),
}

/// The steps from a JSON value to one of its parts. By default there are none.
#[derive(Clone, Default)]
pub(super) struct Path(Vec<Step>);

impl Path {
    pub(super) fn of_index(index: i64) -> Self {
        Self(vec![Step::Index(index)])
    }

    /// Reads a path, if `text` is `$` or starts with `$.` or `$[`. Any other text is one key, or else a pointer.
    pub(super) fn parse(text: &str) -> Result<Self> {
        let Some(mut rest) =
            text.strip_prefix('$').filter(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        else {
            return Ok(Self(vec![Step::KeyOrPointer(text.to_owned())]));
        };
        let mut steps = Vec::new();
        while !rest.is_empty() {
            let (step, later) = first_step(rest).ok_or_else(|| {
                exec_datafusion_err!("the JSON path '{text}' cannot be read at '{rest}'. Its steps are .key, .\"key\" and [index], with no wildcard")
            })?;
            steps.push(step);
            rest = later;
        }
        Ok(Self(steps))
    }

    pub(super) fn find<'a>(&self, value: Json<'a>) -> Option<Json<'a>> {
        self.0.iter().try_fold(value, |value, step| match step {
            Step::Key(key) => value.member(key),
            Step::KeyOrPointer(text) => value.member(text).or_else(|| follow(text, value)),
            Step::Index(index) => value.item(*index),
        })
    }
}

/// Returns the part of `value` that a JSON Pointer (RFC 6901) names.
fn follow<'a>(pointer: &str, value: Json<'a>) -> Option<Json<'a>> {
    pointer.strip_prefix('/')?.split('/').try_fold(value, |value, token| {
        let item = || value.item(token.parse::<u32>().ok()?.into());
        value.member(&token.replace("~1", "/").replace("~0", "~")).or_else(item)
    })
}

/// Returns the step that `text` starts with, and the text after it.
fn first_step(text: &str) -> Option<(Step, &str)> {
    if let Some(quoted) = text.strip_prefix(".\"") {
        let (key, rest) = quoted.split_once('"')?;
        Some((Step::Key(key.to_owned()), rest))
    } else if let Some(bare) = text.strip_prefix('.') {
        let (key, rest) = bare.split_at(bare.find(['.', '[']).unwrap_or(bare.len()));
        (!matches!(key, "" | "*" | "**")).then(|| (Step::Key(key.to_owned()), rest))
    } else {
        let (index, rest) = text.strip_prefix('[')?.split_once(']')?;
        // DuckDB and SQLite write the last item as `#-1`.
        let index = index.strip_prefix('#').filter(|index| index.starts_with('-')).unwrap_or(index);
        Some((Step::Index(index.parse().ok()?), rest))
    }
}
