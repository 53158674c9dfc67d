//! Queries for the nearest vectors.

use std::collections::BTreeSet;

use fragmenta_filter::Operand;
use fragmenta_format::{Entity, Error, Result};
use fragmenta_indexes::{Metric, count_option};

/// A query for the rows whose vectors are nearest to a given vector.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct VectorQuery {
    /// The vectors that are searched.
    pub column: Operand,
    /// The query vector.
    pub vector: Vec<f32>,
    /// The distance metric. The default is that of the column's newest vector index, even a dropped
    /// one, or else l2. An index with a different metric is not used.
    pub metric: Option<Metric>,
    /// The number of lists to read in each segment. By default, each segment reads the number that
    /// was calibrated when it was built.
    pub nprobes: Option<u32>,
    /// An `ivf_sq` index returns at least this multiple of the wanted rows, which are then ranked
    /// by their exact vectors.
    pub refine_factor: u32,
}

impl VectorQuery {
    /// Creates a query with the default options.
    pub fn new(column: impl Into<Operand>, vector: impl Into<Vec<f32>>) -> Self {
        Self {
            column: column.into(),
            vector: vector.into(),
            metric: None,
            nprobes: None,
            refine_factor: 2,
        }
    }

    /// Sets options from text such as `nprobes=8;refine_factor=4;metric=cosine`.
    pub fn with_options(mut self, options: &str) -> Result<Self> {
        let mut seen = BTreeSet::new();
        for option in options.split([';', ',']).filter(|option| !option.trim().is_empty()) {
            let (name, value) = option.split_once('=').unwrap_or((option, ""));
            let name = crate::option_name(name.trim());
            if !seen.insert(name.clone()) {
                return Err(Error::invalid(format!("option '{name}' is given twice")));
            }
            match name.as_str() {
                "metric" => self.metric = Some(value.trim().parse()?),
                "nprobes" => self.nprobes = Some(count_option("nprobes", value)?),
                "refine_factor" => self.refine_factor = count_option("refine_factor", value)?,
                other => {
                    return Err(Error::not_found(
                        Entity::Option,
                        other,
                        ["metric", "nprobes", "refine_factor"],
                    ));
                }
            }
        }
        Ok(self)
    }
}
