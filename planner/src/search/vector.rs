//! Queries for the nearest vectors.

use std::sync::Arc;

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
    /// Several query vectors, which take the place of `vector`.
    pub many: Option<Arc<[Vec<f32>]>>,
    /// The distance metric. The default is that of the column's newest vector index, even a dropped
    /// one, or else l2. An index with a different metric is not used.
    pub metric: Option<Metric>,
    /// The number of lists to read in each segment. By default, each segment reads the number that
    /// was calibrated when it was built.
    pub nprobes: Option<u32>,
    /// A quantized index returns at least this multiple of the requested rows, which are then
    /// ranked by their exact vectors.
    pub refine_factor: u32,
    /// Rows that are nearer than this are left out.
    pub min_distance: f32,
    /// Rows that are further than this are left out.
    pub max_distance: f32,
}

impl VectorQuery {
    /// Creates a query with the default options.
    pub fn new(column: impl Into<Operand>, vector: impl Into<Vec<f32>>) -> Self {
        Self {
            column: column.into(),
            vector: vector.into(),
            many: None,
            metric: None,
            nprobes: None,
            refine_factor: 2,
            min_distance: f32::NEG_INFINITY,
            max_distance: f32::INFINITY,
        }
    }

    /// Creates a query for the nearest rows of each of `vectors`. They share one pass over the filter and the table,
    /// and each hit says which of them it is for.
    pub fn many(column: impl Into<Operand>, vectors: impl Into<Arc<[Vec<f32>]>>) -> Self {
        Self { many: Some(vectors.into()), ..Self::new(column, []) }
    }

    /// Returns the query vector, or all of them.
    pub fn vectors(&self) -> &[Vec<f32>] {
        self.many.as_deref().unwrap_or(std::slice::from_ref(&self.vector))
    }

    /// Sets options from text such as `nprobes=8;refine_factor=4;metric=cosine`.
    pub fn with_options(mut self, options: &str) -> Result<Self> {
        let distance = |name: &str, value: &str| {
            let parsed = value.trim().parse::<f32>().ok().filter(|distance| !distance.is_nan());
            parsed.ok_or_else(|| {
                Error::invalid(format!("option '{name}' must be a number, not '{value}'"))
            })
        };
        for (name, value) in super::parse_options(options, &[';', ','])? {
            match name.as_str() {
                "metric" => self.metric = Some(value.trim().parse()?),
                "nprobes" => self.nprobes = Some(count_option("nprobes", value)?),
                "refine_factor" => self.refine_factor = count_option("refine_factor", value)?,
                "min_distance" => self.min_distance = distance(&name, value)?,
                "max_distance" => self.max_distance = distance(&name, value)?,
                other => {
                    return Err(Error::not_found(
                        Entity::Option,
                        other,
                        ["max_distance", "metric", "min_distance", "nprobes", "refine_factor"],
                    ));
                }
            }
        }
        Ok(self)
    }
}
