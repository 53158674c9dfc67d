//! Views through a session. It is one binary, so that it links once.

mod arrangements;
mod client;
mod computed;
mod definitions;
mod materialized;
mod meaning;
mod model;
mod random;
