//! Views through a session. It is one binary, so that it links once.

mod arrangements;
mod client;
mod materialized;
mod model;
mod random;
