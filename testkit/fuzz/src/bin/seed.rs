//! Writes the first inputs of each target to `corpus`, where the fuzzer looks for them.

use std::path::Path;
use std::{fs, io};

fn main() -> io::Result<()> {
    for target in fragmenta_fuzz::TARGETS {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(target.name);
        fs::create_dir_all(&folder)?;
        for (number, seed) in (target.seeds)().iter().enumerate() {
            fs::write(folder.join(format!("seed-{number}")), seed)?;
        }
    }
    Ok(())
}
