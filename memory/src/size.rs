//! Sizes as users write them, such as `256MB`.

use fragmenta_format::{Error, Result};

const UNITS: [&str; 5] = ["", "K", "M", "G", "T"];

/// Parses a memory limit. `256M`, `256MB` and `256 MiB` all count in powers of 1024.
pub fn parse_size(size: &str) -> Result<u64> {
    let (number, unit) = size.split_at(size.find(char::is_alphabetic).unwrap_or(size.len()));
    let unit = unit.trim().to_uppercase();
    let power = UNITS
        .iter()
        .position(|prefix| ["", "B", "IB"].iter().any(|end| unit == format!("{prefix}{end}")));
    let bytes = number
        .trim()
        .parse::<f64>()
        .ok()
        .zip(power)
        .map(|(number, power)| number * 1024f64.powi(power as i32));
    bytes.filter(|bytes| *bytes >= 0.0).map(|bytes| bytes as u64).ok_or_else(|| {
        Error::invalid(format!(
            "memory_limit must be a size such as '256MB' or '2GB', not '{size}'"
        ))
    })
}

/// Formats `bytes` in the largest unit that divides it, so that [`parse_size`] reads the same number back.
pub fn format_size(bytes: u64) -> String {
    match (bytes.trailing_zeros() as usize / 10).min(UNITS.len() - 1) {
        0 => format!("{bytes} B"),
        power => format!("{} {}iB", bytes >> (10 * power), UNITS[power]),
    }
}
