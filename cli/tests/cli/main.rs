//! The command, run as a user runs it. All tests are in one binary, so that they link once.

mod cases;
mod commands;
mod copy;
mod csv;
mod endings;
mod export;
mod filters;
mod folders;
mod import;
mod importer;
mod limits;
mod maintenance;
mod parameters;
mod processes;
mod round_trip;
mod sandbox;
mod text;
mod transactions;
mod values;
