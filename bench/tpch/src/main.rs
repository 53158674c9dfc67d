//! Prints the templates of the 22 TPC-H queries from the `tpchgen` crate, each followed by a NUL.

fn main() {
    (1..=22).filter_map(tpchgen::q_and_a::queries::query).for_each(|query| print!("{query}\0"));
}
