//! What a query means: our corrections to DataFusion. This crate knows no tables.
