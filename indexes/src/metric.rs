//! The distance metrics of vector indexes.

use std::str::FromStr;

use fragmenta_format::{Error, Result};

use crate::OptionSpec;

pub(crate) const METRIC: OptionSpec = OptionSpec::choice("metric", &Metric::NAMES);

/// How far apart two vectors are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Metric {
    /// The square of the Euclidean distance.
    #[default]
    L2,
    /// One less the cosine of their angle. A vector of zeros has no such distance.
    Cosine,
    /// One less their inner product.
    InnerProduct,
}

impl Metric {
    pub(crate) const ALL: [Self; 3] = [Self::L2, Self::Cosine, Self::InnerProduct];
    pub(crate) const NAMES: [&str; 3] = ["l2", "cosine", "inner_product"];

    /// Its name as an option's value.
    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    /// The distance and the score of a vector whose [`closeness`](crate::Probe::closeness) is this.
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
        METRIC
            .choice_in(&[("metric".to_owned(), name.to_owned())].into())
            .map(|place| Self::ALL[place])
    }
}
