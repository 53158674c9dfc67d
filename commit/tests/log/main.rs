//! The log's protocol, under races and faults.

mod checkpoints;
mod commits;
mod damage;
mod fixtures;
mod reservations;
