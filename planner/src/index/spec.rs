//! The description of an index that a user asks for.

use fragmenta_filter::Operand;
use fragmenta_format::{IndexDefinition, Manifest, Options, Result, Schema, Scope};

use crate::{Partitions, key};

/// Options for a build or a refresh, as in SQL's `WITH (…)`. Names ignore case.
///
/// They are checked when the work is planned.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct IndexOptions(pub(crate) Options);

impl IndexOptions {
    /// Returns an empty set of options.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets an option.
    #[must_use]
    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.0.insert(option_name(name), value.to_string());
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
    pub(crate) keys: Vec<Operand>,
    pub(crate) options: IndexOptions,
    pub(crate) replace: bool,
    /// Whether options that are not given come from the column's earlier indexes.
    pub(super) inherits: bool,
    pub(super) partitions: Option<Partitions>,
    /// The partitions that this index may take, when several indexes divide `partitions` among them.
    pub(super) limit: Scope,
}

impl IndexSpec {
    /// Describes an index of the method with this name. A key is a column's name, or any
    /// [`Operand`].
    pub fn new(method: &str, keys: impl IntoIterator<Item = impl Into<Operand>>) -> Self {
        let keys = keys.into_iter().map(Into::into).collect();
        Self {
            method: method.to_owned(),
            keys,
            options: IndexOptions::new(),
            replace: false,
            inherits: true,
            partitions: None,
            limit: Scope::ALL,
        }
    }

    /// A btree index, for lookups and ranges on a column with many distinct values.
    pub fn btree(key: impl Into<Operand>) -> Self {
        Self::new("btree", [key])
    }

    /// A bitmap index, for a column with few distinct values.
    pub fn bitmap(key: impl Into<Operand>) -> Self {
        Self::new("bitmap", [key])
    }

    /// A zone map, for ranges on a column whose values follow the order of the rows.
    pub fn zonemap(key: impl Into<Operand>) -> Self {
        Self::new("zonemap", [key])
    }

    /// A Bloom filter index, for equality on a column with many distinct values. It takes little
    /// space.
    pub fn bloomfilter(key: impl Into<Operand>) -> Self {
        Self::new("bloomfilter", [key])
    }

    /// An index that finds lists by their elements.
    pub fn label_list(key: impl Into<Operand>) -> Self {
        Self::new("label_list", [key])
    }

    /// An n-gram index, for substrings and patterns.
    pub fn ngram(key: impl Into<Operand>) -> Self {
        Self::new("ngram", [key])
    }

    /// An FM index, which finds exactly the texts that contain a string of any length.
    pub fn fm(key: impl Into<Operand>) -> Self {
        Self::new("fm", [key])
    }

    /// An R-tree, for geometries.
    pub fn rtree(key: impl Into<Operand>) -> Self {
        Self::new("rtree", [key])
    }

    /// An inverted index, for full-text search.
    pub fn fts(key: impl Into<Operand>) -> Self {
        Self::new("fts", [key])
    }

    /// An IVF index for nearest-neighbour search, which stores a copy of each vector.
    pub fn ivf_flat(key: impl Into<Operand>) -> Self {
        Self::new("ivf_flat", [key])
    }

    /// An IVF index with scalar quantization, which takes a quarter of the space of
    /// [`ivf_flat`](Self::ivf_flat).
    pub fn ivf_sq(key: impl Into<Operand>) -> Self {
        Self::new("ivf_sq", [key])
    }

    /// An IVF index with RaBitQ codes, which take a few bits for each dimension. Hits are ranked by their exact vectors.
    pub fn ivf_rq(key: impl Into<Operand>) -> Self {
        Self::new("ivf_rq", [key])
    }

    /// Sets an option: one of the method's, `num_segments`, `train`, or a table property that sizes builds.
    #[must_use]
    pub fn with(self, name: &str, value: impl ToString) -> Self {
        Self { options: self.options.with(name, value), ..self }
    }

    /// Atomically replaces an index of the same name, instead of failing.
    #[must_use]
    pub fn replacing(self) -> Self {
        Self { replace: true, ..self }
    }

    /// Restricts the index to these partitions.
    #[must_use]
    pub fn within(self, partitions: Partitions) -> Self {
        Self { partitions: Some(partitions), ..self }
    }

    /// Returns a name made of the keys' words and the method, such as `city_btree`.
    pub fn default_name(&self) -> String {
        let words = |key: &Operand| match key {
            Operand::Column(name) => vec![name.clone()],
            other => other
                .to_string()
                .split(|letter: char| !letter.is_alphanumeric())
                .filter(|word| !word.is_empty())
                .map(str::to_lowercase)
                .collect(),
        };
        let method =
            fragmenta_indexes::method(&self.method).map_or(&*self.method, |method| method.name());
        format!("{}_{method}", self.keys.iter().flat_map(words).collect::<Vec<String>>().join("_"))
    }

    /// Returns whether `index`, in a table with `schema`, has this method and these keys.
    pub fn describes(&self, index: &IndexDefinition, schema: &Schema) -> Result<bool> {
        let method = fragmenta_indexes::method(&self.method)?;
        Ok(key::checked(method, &self.keys, schema)? == index.keys && method.name() == index.method)
    }

    pub(super) fn scope(&self, manifest: &Manifest) -> Result<Scope> {
        let listed = self.partitions.as_ref().map(|listed| listed.resolve(manifest)).transpose()?;
        Ok(listed.map_or(Scope::ALL, Scope::Only).within(&self.limit))
    }
}

/// Returns the canonical spelling of an option's name, which is in lower case. A name in camel case, such as
/// `rowsPerZone`, gets underscores.
pub fn option_name(given: &str) -> String {
    let words = Vec::from_iter(given.as_bytes().chunk_by(|_, next| !next.is_ascii_uppercase()));
    if !words.iter().all(|word| word.len() > 1 && word.iter().all(u8::is_ascii_alphanumeric)) {
        return given.to_lowercase();
    }
    String::from_utf8_lossy(&words.join(&b'_')).to_lowercase()
}
