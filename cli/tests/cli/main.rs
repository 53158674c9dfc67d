//! The command, run as a user runs it. It is one binary, so that it links once.

mod cases;
mod commands;
mod csv;
mod endings;
mod filters;
mod import;
mod limits;
mod maintenance;
mod processes;
mod sandbox;
mod text;
