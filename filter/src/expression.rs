//! Computations that the engine runs without understanding them.

use std::error::Error;
use std::fmt::{Debug, Display};

use arrow::array::{ArrayRef, RecordBatch};

/// A deterministic function of a row's columns. Its `Display` text appears in plans and errors.
pub trait Expression: Debug + Display + Send + Sync {
    /// The names of the columns that it reads.
    fn columns(&self) -> Vec<String>;

    /// One value for each row of `input`, which has exactly [`columns`](Self::columns), in order.
    fn evaluate(&self, input: &RecordBatch) -> Result<ArrayRef, Box<dyn Error + Send + Sync>>;
}
