//! Fuzz targets for the parsers that we wrote. `docs/testing.md` says how to run them.
//!
//! Each target puts its input into a copy of a small database, with valid checksums, and then uses that database. Any
//! error is an acceptable outcome. A panic, a hang or running out of memory is a bug.

mod metadata;
mod one_log;
mod sample;
mod segments;
mod text;
mod uses;

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use fragmenta::Result;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// The stack size for running an input. It is large because planning recurses as deeply as a statement nests.
const STACK_BYTES: usize = 64 << 20;

/// A fuzz target, which takes one kind of input.
#[derive(Debug)]
pub struct Target {
    /// The name of the target's program.
    name: &'static str,
    /// Returns valid inputs for the fuzzer to start from.
    seeds: fn() -> Vec<Vec<u8>>,
    run_input: fn(&[u8]) -> Result<()>,
}

/// An edit of a table or of the catalog, in format 1.
pub const EDITS: Target =
    Target { name: "edits", seeds: metadata::edits, run_input: metadata::try_edit };

/// An entry of the database's log, its checkpoint, or a batch of a table's edits.
pub const ENTRIES: Target =
    Target { name: "entries", seeds: one_log::seeds, run_input: one_log::try_file };

/// A checkpoint's root or chunk, or the catalog's checkpoint.
pub const MANIFESTS: Target =
    Target { name: "manifests", seeds: metadata::checkpoints, run_input: metadata::try_checkpoint };

/// A page or the root of a segment, of any method.
pub const SEGMENTS: Target =
    Target { name: "segments", seeds: segments::pages, run_input: segments::try_page };

/// SQL.
pub const STATEMENTS: Target =
    Target { name: "statements", seeds: text::statements, run_input: text::try_statements };

/// A full-text query's JSON.
pub const QUERIES: Target =
    Target { name: "queries", seeds: text::queries, run_input: text::try_query };

impl Target {
    /// Writes the seeds to the target's folder in `corpus`, where the fuzzer starts from.
    pub fn write_seeds(&self) {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(self.name);
        fs::create_dir_all(&folder).expect("the corpus can be written");
        for (number, seed) in (self.seeds)().iter().enumerate() {
            fs::write(folder.join(format!("seed-{number}")), seed)
                .expect("the corpus can be written");
        }
    }

    /// Runs an input and returns the first error. It uses one thread, so that the code coverage is the same each time.
    pub fn run(&self, input: &[u8]) -> Result<()> {
        static POOL: LazyLock<ThreadPool> = LazyLock::new(|| {
            let pool = ThreadPoolBuilder::new().num_threads(1).stack_size(STACK_BYTES).build();
            pool.expect("a thread can be started")
        });
        match could_leave_memory(input) {
            true => Err(fragmenta::Error::invalid("the input could name a place outside memory")),
            false => POOL.install(|| (self.run_input)(input)),
        }
    }
}

/// Whether the input might make the engine use a folder or contact a host. Such an input is not run.
fn could_leave_memory(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input).to_lowercase();
    ["://", "external", "copy", "read_", "connection"].iter().any(|word| text.contains(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    const TARGETS: [Target; 6] = [EDITS, ENTRIES, MANIFESTS, SEGMENTS, STATEMENTS, QUERIES];

    #[test]
    fn seeds_get_past_the_checksums_and_the_parsers() {
        for target in TARGETS {
            let seeds = (target.seeds)();
            assert!(seeds.len() > 2, "{}", target.name);
            // A damaged input must fail. That shows that the input is read, and not the intact file that it replaces.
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
