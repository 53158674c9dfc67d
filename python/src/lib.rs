//! `fragmenta._native`: the Rust part of the Python package. `fragmenta/_native.pyi` has its signatures.
//!
//! It reaches tables only through the public API of the engine and of its SQL layer. No call holds the GIL while it works.

mod call;
mod callbacks;
mod connection;
mod error;
mod loader;
mod lock;
mod maintenance;
mod parameters;
mod plain;
mod progress;
mod rows;
mod search;
mod session;
mod snapshot;
mod snippet;
mod stream;
mod subscription;
mod writes;

use pyo3::prelude::*;

/// Whether a storage option holds a credential.
#[pyfunction]
fn is_secret(name: &str, value: &str) -> bool {
    fragmenta::store::location::is_secret(name, value)
}

/// Returns `location` in a form that does not depend on the working directory.
#[pyfunction]
fn resolve(location: &str) -> PyResult<String> {
    fragmenta::store::location::resolve(location)
        .map_err(|cause| error::to_python(fragmenta::Error::invalid(cause)))
}

/// Splits a dotted name into its namespace and its table.
#[pyfunction]
fn split_name(name: &str) -> PyResult<connection::Name> {
    let name = fragmenta::TableName::parse(name).map_err(error::to_python)?;
    Ok((name.namespace().to_owned(), name.table().to_owned()))
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(is_secret, module)?)?;
    module.add_function(wrap_pyfunction!(split_name, module)?)?;
    module.add_function(wrap_pyfunction!(resolve, module)?)?;
    module.add_function(wrap_pyfunction!(snippet::check_snippet, module)?)?;
    module.add_function(wrap_pyfunction!(plain::plain_rows, module)?)?;
    module.add_function(wrap_pyfunction!(rows::convert, module)?)?;
    module.add_function(wrap_pyfunction!(rows::portable, module)?)?;
    module.add_function(wrap_pyfunction!(rows::ipc_metadata, module)?)?;
    module.add_class::<connection::Connection>()?;
    module.add_class::<parameters::Parameters>()?;
    module.add_class::<plain::PlainRows>()?;
    module.add_class::<snapshot::Snapshot>()?;
    module.add_class::<snapshot::Batches>()?;
    module.add_class::<maintenance::Maintenance>()?;
    module.add_class::<subscription::Changes>()?;
    module.add_class::<writes::Writes>()
}
