//! Views through a session. It is one binary, so that it links once.

mod arrangements;
mod blocking;
mod client;
mod computed;
mod definitions;
mod errors;
mod materialized;
mod meaning;
mod model;
mod random;
