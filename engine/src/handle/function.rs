//! Functions that an application registers, for computed columns and queries to call.

use std::any::Any;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, RecordBatch, new_empty_array};
use arrow::compute::{cast, concat};
use arrow::datatypes::DataType;
use fragmenta_commit::SystemEnvironment;
use fragmenta_format::Generator;

use super::Settings;
use super::permits::Permits;
use crate::{Computation, Database, Error, Monitor, Result};

/// The longest wait before a retry, unless the first wait is longer.
const MAX_BACKOFF: Duration = Duration::from_secs(60);

pub(crate) type Failure = Box<dyn std::error::Error + Send + Sync>;
type FunctionBody = dyn Fn(&RecordBatch) -> Result<ArrayRef, Failure> + Send + Sync;

/// A named, versioned function that computes a column, such as an embedding.
///
/// A table stores only the function's name and version. Any program can read and write the table,
/// but only a program that has registered the function can refresh the column.
///
/// ```
/// use fragmenta::arrow::array::record_batch;
/// use fragmenta::arrow::compute::kernels::length::length;
/// use fragmenta::arrow::datatypes::DataType;
/// use fragmenta::{Database, Function};
///
/// let size = Function::new("size", 1, DataType::Int32, |rows| Ok(length(rows.column(0))?));
/// let db = Database::in_memory().with_function(size.clone());
/// let notes = db.create_table("notes", record_batch!(("text", Utf8, ["a", "bcd"]))?)?;
/// notes.add_computed_column("bytes", size.of(["text"]))?;
/// assert_eq!(notes.refresh_column("bytes")?.rows_computed, 2);
///
/// notes.append(record_batch!(("text", Utf8, ["ef"]))?)?;
/// assert_eq!(notes.refresh_column("bytes")?.rows_computed, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Function {
    name: String,
    version: u32,
    data_type: DataType,
    pub(crate) batch_rows: usize,
    body: Arc<FunctionBody>,
    permits: Option<Arc<Permits>>,
    retries: u32,
    backoff: Duration,
    skips_failures: bool,
}

impl Function {
    /// Creates a function. `body` receives the input columns of a batch of rows, and returns one
    /// value of `data_type` per row. It may be called from several threads at once.
    ///
    /// Use a new `version` whenever the function's results change.
    pub fn new(
        name: &str,
        version: u32,
        data_type: DataType,
        body: impl Fn(&RecordBatch) -> Result<ArrayRef, Failure> + Send + Sync + 'static,
    ) -> Self {
        Self {
            name: name.to_owned(),
            version,
            data_type,
            batch_rows: 1024,
            body: Arc::new(body),
            permits: None,
            retries: 0,
            backoff: Duration::ZERO,
            skips_failures: false,
        }
    }

    /// Sets the maximum number of rows per call. The default is 1,024, and 0 counts as 1.
    #[must_use]
    pub fn batch_size(self, rows: usize) -> Self {
        Self { batch_rows: rows.max(1), ..self }
    }

    /// Lets at most `calls` calls run at once, of this function and its clones. A refresh keeps that many running, even if
    /// there are fewer cores. By default it makes up to one call for each core. 0 counts as 1.
    #[must_use]
    pub fn max_concurrency(self, calls: usize) -> Self {
        Self { permits: Some(Arc::new(Permits::new(calls.max(1)))), ..self }
    }

    /// Repeats a failed call up to `retries` times. The first wait is `backoff`, and each later one is twice as long, up to a
    /// minute. By default a call is not repeated.
    #[must_use]
    pub fn retries(self, retries: u32, backoff: Duration) -> Self {
        Self { retries, backoff, ..self }
    }

    /// Makes a refresh skip the rows on which the function keeps failing. It finds them by halving a failed batch. They stay
    /// stale, and [`ColumnOutcome::skipped`](crate::ColumnOutcome::skipped) lists them.
    #[must_use]
    pub fn skip_failures(self, skips_failures: bool) -> Self {
        Self { skips_failures, ..self }
    }

    /// Returns whether [`skip_failures`](Self::skip_failures) is set.
    pub fn skips_failures(&self) -> bool {
        self.skips_failures
    }

    pub(crate) fn concurrency(&self) -> Option<usize> {
        self.permits.as_ref().map(|permits| permits.total)
    }

    /// Makes one call, when the bound on concurrent calls allows it. Fails unless the values have the type `wanted`.
    pub(crate) fn call_once(&self, inputs: &RecordBatch, wanted: &DataType) -> Result<ArrayRef> {
        let call = || call_checked(&*self.body, inputs);
        let values = self.permits.as_ref().map_or_else(call, |permits| permits.with_one(call))?;
        match values.data_type() {
            given if given.equals_datatype(wanted) => Ok(values),
            given => {
                Err(Error::invalid(format!("the function gave the type {given}, not {wanted}")))
            }
        }
    }

    /// Runs `attempt` until it succeeds or the function's retries are used up. Only the function's own failures are retried.
    pub(crate) fn with_retries<T>(
        &self,
        monitor: &Monitor,
        attempt: impl Fn() -> Result<T>,
    ) -> Result<T> {
        let mut wait = self.backoff;
        for _ in 0..self.retries {
            match attempt() {
                Err(Error::InvalidInput { .. }) => {}
                outcome => return outcome,
            }
            monitor.sleep(&SystemEnvironment, wait)?;
            wait = wait.saturating_mul(2).min(MAX_BACKOFF.max(self.backoff));
        }
        attempt()
    }

    /// Returns the function's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns the function's version.
    pub fn version(&self) -> u32 {
        self.version
    }

    /// Returns the type of the function's values.
    pub fn data_type(&self) -> &DataType {
        &self.data_type
    }

    /// Returns the function's value for each row of `inputs`, with as many calls as its batch size needs.
    pub fn call(&self, inputs: &RecordBatch) -> Result<ArrayRef> {
        let mut parts = vec![new_empty_array(&self.data_type)];
        for start in (0..inputs.num_rows()).step_by(self.batch_rows) {
            let rows = inputs.slice(start, self.batch_rows.min(inputs.num_rows() - start));
            let call = || self.call_once(&rows, &self.data_type);
            let values = self.with_retries(&Monitor::new(), call).map_err(|error| match error {
                Error::InvalidInput { message } => {
                    Error::invalid(format!("{}() failed: {message}", self.name))
                }
                other => other,
            })?;
            parts.push(cast(&values, &self.data_type)?);
        }
        Ok(concat(&Vec::from_iter(parts.iter().map(AsRef::as_ref)))?)
    }

    /// Returns the computation that calls this function on `columns`.
    pub fn of(&self, columns: impl IntoIterator<Item = impl Into<String>>) -> Computation {
        Computation::Call {
            function: self.name.clone(),
            version: self.version,
            inputs: columns.into_iter().map(Into::into).collect(),
            data_type: self.data_type.clone(),
        }
    }
}

/// Calls `body`, and checks that it gives one value for each row.
///
/// An error that is not the fault of the function or its input keeps its kind. Any other failure, including a panic,
/// becomes `InvalidInput`.
pub(crate) fn call_checked(
    body: impl FnOnce(&RecordBatch) -> Result<ArrayRef, Failure>,
    inputs: &RecordBatch,
) -> Result<ArrayRef> {
    let panicked = |payload: Box<dyn Any + Send>| {
        let text = payload
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(payload.downcast_ref::<&str>().copied());
        Error::invalid(format!("the function panicked: {}", text.unwrap_or("no message")))
    };
    let values = catch_unwind(AssertUnwindSafe(|| body(inputs))).map_err(panicked)?;
    let values = values.map_err(|cause| match cause.downcast::<Error>().map(|error| *error) {
        Ok(
            error @ (Error::Corrupt { .. }
            | Error::Io(_)
            | Error::Cancelled
            | Error::MemoryLimit { .. }
            | Error::Internal { .. }),
        ) => error,
        Ok(other) => Error::invalid(other),
        Err(other) => Error::invalid(other),
    })?;
    if values.len() != inputs.num_rows() {
        return Err(Error::invalid(format!(
            "the function gave {} values for {} rows",
            values.len(),
            inputs.num_rows()
        )));
    }
    Ok(values)
}

/// Two functions are equal if one is a clone of the other.
impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.body, &other.body) && self.batch_rows == other.batch_rows
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Function")
            .field("name", &self.name)
            .field("version", &self.version)
            .finish_non_exhaustive()
    }
}

impl Database {
    /// Returns a handle that can refresh the columns which `function` computes. A handle may have
    /// several versions of one function.
    #[must_use]
    pub fn with_function(&self, function: Function) -> Self {
        let mut functions = self.settings.functions.clone();
        Arc::make_mut(&mut functions).insert((function.name.clone(), function.version), function);
        self.with(Settings { functions, ..self.settings.clone() })
    }

    /// Returns the highest registered version of the function `name`.
    pub fn function(&self, name: &str) -> Option<&Function> {
        self.settings.functions.values().rfind(|function| function.name == name)
    }

    /// Returns the highest registered version of each function.
    pub fn functions(&self) -> Vec<&Function> {
        let mut latest = Vec::from_iter(self.settings.functions.values().rev());
        latest.dedup_by_key(|function| &function.name);
        latest
    }

    /// Returns exactly this version of a function, or a message that explains why it is missing.
    pub(crate) fn function_at(&self, name: &str, version: u32) -> Result<&Function, String> {
        self.settings.functions.get(&(name.to_owned(), version)).ok_or_else(|| match self.function(name) {
            Some(other) => format!(
                "this program has version {} of the function; Table::set_computation moves a column to it",
                other.version
            ),
            None => "this program lacks the function; see Database::with_function".to_owned(),
        })
    }

    /// Returns whether this handle has the compiler or the function that `generator` needs.
    pub(crate) fn can_compute(&self, generator: &Generator) -> bool {
        match generator {
            Generator::Expression(_) => self.settings.compiler.is_some(),
            Generator::Function { name, version, .. } => self.function_at(name, *version).is_ok(),
            _ => false,
        }
    }
}
