//! The part of `fragmenta status` that shows a source.

use fragmenta_sources::{SourceStatus, SubsourceStatus};

use crate::terminal::count;

pub(super) fn describe(source: &SourceStatus, subsources: &[SubsourceStatus]) -> String {
    let SourceStatus { name, status, publication, connection, .. } = source;
    let bytes =
        source.lag_bytes.map(|bytes| format!(", {} of the upstream log", count(bytes, "byte")));
    let mut lines = vec![format!(
        "source {name}: {status}, on publication {publication} of connection {connection}"
    )];
    lines.extend(
        source
            .lag
            .map(|lag| format!("  lag: {:.1} s{}", lag.as_secs_f64(), bytes.unwrap_or_default())),
    );
    lines.extend(source.error.iter().map(|error| format!("  last error: {error}")));
    for SubsourceStatus { name, upstream, status, error, .. } in subsources {
        lines.push(format!("  subsource {name} of {upstream}: {status}"));
        lines.extend(error.iter().map(|error| format!("    {error}")));
    }
    lines.join("\n")
}
