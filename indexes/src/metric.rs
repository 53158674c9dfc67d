//! The distance metrics of vector indexes.

use std::str::FromStr;

use fragmenta_format::{Error, Options, Result};

use crate::OptionSpec;

pub(crate) const METRIC: OptionSpec = OptionSpec::choice("metric", &Metric::NAMES);

/// A measure of the distance between two vectors.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Metric {
    /// The square of the Euclidean distance.
    #[default]
    L2,
    /// One minus the cosine of the angle between the vectors. It is undefined for a vector of zeros.
    Cosine,
    /// One minus the inner product of the vectors.
    InnerProduct,
}

impl Metric {
    const NAMES: [&str; 3] = ["l2", "cosine", "inner_product"];

    /// Returns the metric that `options` name, or the default.
    pub(crate) fn in_options(options: &Options) -> Result<Self> {
        Ok([Self::L2, Self::Cosine, Self::InnerProduct][METRIC.choice_in(options)?])
    }

    /// The metric's name, as the option `metric` spells it.
    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    /// Converts a [`closeness`](crate::Probe::closeness) to the distance and the score that a search reports.
    pub fn distance_and_score(self, closeness: f32) -> (f32, f32) {
        match self {
            Self::L2 => (0.0 - closeness, 1.0 / (1.0 - closeness)),
            Self::Cosine | Self::InnerProduct => (1.0 - closeness, closeness),
        }
    }
}

impl FromStr for Metric {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::in_options(&[(METRIC.name().to_owned(), name.to_owned())].into())
    }
}
