//! Fuzz targets for the parsers that we wrote. `docs/testing.md` says how to run them.
//!
//! Each puts its input into a copy of the format's fixture, with checksums that fit, and then uses that database.
//! Any error is a fine outcome. A panic, a hang or an exhausted memory is a finding.

mod metadata;
mod one_log;
mod sample;
mod segments;
mod text;
mod uses;

use std::sync::LazyLock;

use fragmenta::Result;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// Planning recurses as deep as a statement nests.
const STACK_BYTES: usize = 64 << 20;

/// One kind of input.
#[derive(Debug)]
pub struct Target {
    /// What `cargo fuzz` calls it.
    pub name: &'static str,
    /// Sound inputs to start from.
    pub seeds: fn() -> Vec<Vec<u8>>,
    try_out: fn(&[u8]) -> Result<()>,
}

/// An edit of a table or of the catalog, in format 1.
pub const EDITS: Target =
    Target { name: "edits", seeds: metadata::edits, try_out: metadata::try_edit };

/// An entry of the database's log, its checkpoint, or a batch of a table's edits.
pub const ENTRIES: Target =
    Target { name: "entries", seeds: one_log::seeds, try_out: one_log::try_file };

/// A checkpoint's root or chunk, or the catalog's checkpoint.
pub const MANIFESTS: Target =
    Target { name: "manifests", seeds: metadata::checkpoints, try_out: metadata::try_checkpoint };

/// A page or the root of a segment, of any method.
pub const SEGMENTS: Target =
    Target { name: "segments", seeds: segments::pages, try_out: segments::try_page };

/// SQL.
pub const STATEMENTS: Target =
    Target { name: "statements", seeds: text::statements, try_out: text::try_statements };

/// A full-text query's JSON.
pub const QUERIES: Target =
    Target { name: "queries", seeds: text::queries, try_out: text::try_query };

/// Every target.
pub const TARGETS: [Target; 6] = [EDITS, ENTRIES, MANIFESTS, SEGMENTS, STATEMENTS, QUERIES];

impl Target {
    /// Tries an input, on one thread so that its coverage is the same each time, and gives the first error.
    pub fn run(&self, input: &[u8]) -> Result<()> {
        static POOL: LazyLock<ThreadPool> = LazyLock::new(|| {
            let pool = ThreadPoolBuilder::new().num_threads(1).stack_size(STACK_BYTES).build();
            pool.expect("a thread can be started")
        });
        match could_reach_out(input) {
            true => Err(fragmenta::Error::invalid("the input could name a place outside memory")),
            false => POOL.install(|| (self.try_out)(input)),
        }
    }
}

/// No input may make the engine write to a folder or call a host.
fn could_reach_out(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input).to_lowercase();
    ["://", "external", "copy"].iter().any(|word| text.contains(word))
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    use super::*;

    #[test]
    fn seeds_get_past_the_checksums_and_the_parsers() {
        for target in TARGETS {
            let seeds = (target.seeds)();
            assert!(seeds.len() > 2, "{}", target.name);
            // So the input is what is read, and not the sound file that it stands for.
            assert!(target.run(&[&seeds[0][..2], b"\xff"].concat()).is_err(), "{}", target.name);
            for seed in seeds.iter().step_by(seeds.len().div_ceil(20)) {
                let outcome = target.run(seed);
                assert!(
                    outcome.is_ok(),
                    "{}: {outcome:?} for {}",
                    target.name,
                    seed.escape_ascii()
                );
            }
        }
    }

    #[test]
    fn what_the_fuzzer_has_found_no_longer_panics() {
        let findings = Path::new(env!("CARGO_MANIFEST_DIR")).join("findings");
        for file in findings.read_dir().unwrap().map(Result::unwrap) {
            let name = file.file_name().into_string().unwrap();
            let target = TARGETS.iter().find(|target| name.starts_with(target.name)).unwrap();
            println!("{name}: {:?}", target.run(&fs::read(file.path()).unwrap()));
        }
    }
}
