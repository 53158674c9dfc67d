//! The command, run as a user runs it. It is one binary, so that it links once.

mod cases;
mod commands;
mod copy;
mod csv;
mod endings;
mod export;
mod filters;
mod folders;
mod import;
mod limits;
mod maintenance;
mod processes;
mod round_trip;
mod sandbox;
mod text;
mod values;
