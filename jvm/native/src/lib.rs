//! The native library of the jars. It reaches tables only through the public API of the engine and of its SQL layer.
//!
//! Java makes every request as a *call*, which runs on a thread of its own. A request and its reply are JSON. Rows travel
//! in either direction as an Arrow IPC stream. Rust never calls Java, and Java holds no pointer: it names databases,
//! versions and calls by handles, which are looked up in a table.
//!
//! Start reading at `exports`, which has the functions of `org.fragmenta.Native`, and at `request`.

mod call;
mod changes;
mod dataset;
mod exports;
mod handles;
mod portable;
mod request;
mod scan;
mod session;
mod tables;
mod values;
