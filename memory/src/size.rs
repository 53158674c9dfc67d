//! Sizes as users write them, such as `256MB`.

use fragmenta_format::{Error, Result};

const UNITS: [&str; 5] = ["", "K", "M", "G", "T"];

/// Parses a memory limit. `256M`, `256MB` and `256 MiB` all count in powers of 1024.
pub fn parse_size(size: &str) -> Result<u64> {
    parse_size::Config::new().with_binary().parse_size(size).map_err(|error| match error {
        parse_size::Error::PosOverflow => {
            Error::invalid(format!("a memory limit must be under 16 EiB, not '{size}'"))
        }
        _ => Error::invalid(format!(
            "a memory limit must be a size such as '256MB' or '2GB', not '{size}'"
        )),
    })
}

/// Formats `bytes` in the largest unit that divides it, so that [`parse_size()`] reads the same number back.
pub fn format_size(bytes: u64) -> String {
    match (bytes.trailing_zeros() as usize / 10).min(UNITS.len() - 1) {
        power if power == 0 || bytes == 0 => format!("{bytes} B"),
        power => format!("{} {}iB", bytes >> (10 * power), UNITS[power]),
    }
}
