//! An index as a user asks for it.

use fragmenta_format::Options;

/// Options for a build or a refresh, as in SQL's `WITH (…)`. Names ignore case.
///
/// They are checked when the work is planned.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct IndexOptions(pub(crate) Options);

impl IndexOptions {
    /// No option.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets an option.
    #[must_use]
    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.0.insert(name.to_lowercase(), value.to_string());
        self
    }
}

/// An index to create: its method, its key and its options.
///
/// ```
/// use fragmenta_planner::IndexSpec;
///
/// let spec = IndexSpec::zonemap("time").with("rows_per_zone", 2048).replacing();
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IndexSpec {
    pub(crate) method: String,
    pub(crate) keys: Vec<String>,
    pub(crate) options: IndexOptions,
    pub(crate) replace: bool,
}

impl IndexSpec {
    /// An index of any method, by its name.
    pub fn new(method: &str, keys: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let keys = keys.into_iter().map(Into::into).collect();
        Self { method: method.to_owned(), keys, options: IndexOptions::new(), replace: false }
    }

    /// For lookups and ranges on a column with many distinct values.
    pub fn btree(column: &str) -> Self {
        Self::new("btree", [column])
    }

    /// For a column with few distinct values.
    pub fn bitmap(column: &str) -> Self {
        Self::new("bitmap", [column])
    }

    /// For ranges on a column whose values follow the order of the rows.
    pub fn zonemap(column: &str) -> Self {
        Self::new("zonemap", [column])
    }

    /// Sets an option: one of the method's, `num_segments`, or `train`.
    #[must_use]
    pub fn with(self, name: &str, value: impl ToString) -> Self {
        Self { options: self.options.with(name, value), ..self }
    }

    /// Takes the place of an index with the same name, atomically, where that would be an error.
    #[must_use]
    pub fn replacing(self) -> Self {
        Self { replace: true, ..self }
    }
}
