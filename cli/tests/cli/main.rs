//! The command, run as a user runs it. It is one binary, so that it links once.

mod cases;
mod commands;
mod filters;
mod import;
mod maintenance;
mod processes;
mod sandbox;
