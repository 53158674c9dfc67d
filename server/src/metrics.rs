//! Counts what the server does, and serves the counts in Prometheus' text format.

use std::fmt::Write as _;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// The upper bounds of the buckets for a statement's duration, in seconds.
const BUCKETS: [f64; 7] = [0.0001, 0.001, 0.01, 0.1, 1.0, 10.0, f64::INFINITY];

#[derive(Clone, Copy)]
pub(crate) enum Counter {
    Logins,
    FailedLogins,
    Errors,
    RowsSent,
    MaintenanceJobs,
    FailedMaintenanceJobs,
}

/// The name and the description of each [`Counter`].
const COUNTERS: [(&str, &str); 6] = [
    ("logins", "Clients that have logged in."),
    ("failed_logins", "Logins with a wrong name or password."),
    ("errors", "Errors that were sent to clients."),
    ("rows_sent", "Rows that were sent to clients."),
    ("maintenance_jobs", "Jobs of maintenance that are done."),
    ("failed_maintenance_jobs", "Jobs of maintenance that have failed."),
];

#[derive(Default)]
pub(crate) struct Metrics {
    counters: [AtomicU64; COUNTERS.len()],
    statements: [AtomicU64; BUCKETS.len()],
    statement_micros: AtomicU64,
}

impl Metrics {
    pub(crate) fn add(&self, counter: Counter, count: u64) {
        self.counters[counter as usize].fetch_add(count, Relaxed);
    }

    pub(crate) fn add_statement(&self, duration: Duration) {
        self.statements[BUCKETS.partition_point(|bound| *bound < duration.as_secs_f64())]
            .fetch_add(1, Relaxed);
        self.statement_micros.fetch_add(duration.as_micros() as u64, Relaxed);
    }

    /// Answers one HTTP request. Each of `gauges` has a name, a description and a value.
    pub(crate) fn answer(
        &self,
        mut socket: &TcpStream,
        gauges: &[(&str, &str, usize)],
    ) -> io::Result<()> {
        socket.set_read_timeout(Some(Duration::from_secs(1)))?;
        let lines = BufReader::new(socket.take(8 << 10)).lines();
        let head = lines
            .take_while(|line| !line.as_ref().is_ok_and(String::is_empty))
            .collect::<io::Result<Vec<_>>>()?;
        let (status, body) =
            match head.first().is_some_and(|line| line.starts_with("GET /metrics ")) {
                true => ("200 OK", self.text(gauges).map_err(io::Error::other)?),
                false => ("404 Not Found", "The metrics are at /metrics.\n".to_owned()),
            };
        let headers = format!(
            "Content-Type: text/plain; version=0.0.4\r\nContent-Length: {}\r\nConnection: close",
            body.len()
        );
        socket.write_all(format!("HTTP/1.1 {status}\r\n{headers}\r\n\r\n{body}").as_bytes())
    }

    fn text(&self, gauges: &[(&str, &str, usize)]) -> Result<String, std::fmt::Error> {
        let mut out = String::new();
        let head = |name: &str, help: &str, kind: &str| {
            format!("# HELP fragmenta_{name} {help}\n# TYPE fragmenta_{name} {kind}")
        };
        for (name, help, value) in gauges {
            writeln!(out, "{}\nfragmenta_{name} {value}", head(name, help, "gauge"))?;
        }
        for ((name, help), count) in COUNTERS.iter().zip(&self.counters) {
            let name = format!("{name}_total");
            writeln!(
                out,
                "{}\nfragmenta_{name} {}",
                head(&name, help, "counter"),
                count.load(Relaxed)
            )?;
        }
        writeln!(
            out,
            "{}",
            head("statement_seconds", "How long statements have taken.", "histogram")
        )?;
        let mut total = 0;
        for (bound, count) in BUCKETS.iter().zip(&self.statements) {
            total += count.load(Relaxed);
            let bound = if bound.is_finite() { bound.to_string() } else { "+Inf".to_owned() };
            writeln!(out, "fragmenta_statement_seconds_bucket{{le=\"{bound}\"}} {total}")?;
        }
        writeln!(
            out,
            "fragmenta_statement_seconds_sum {}",
            self.statement_micros.load(Relaxed) as f64 / 1e6
        )?;
        writeln!(out, "fragmenta_statement_seconds_count {total}").map(|()| out)
    }
}
