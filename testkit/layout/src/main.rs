//! Checks the shape of the workspace: which crate may use which, that no crate's modules form a cycle, and that each
//! `public-api.txt` is up to date.
//!
//! Its tests fail on any problem. Running it writes the `public-api.txt` files anew, and prints the other problems.

mod api;
mod crates;
mod cycles;
mod source;

use std::process::ExitCode;

use crate::crates::{Crate, LAYERS};

fn crates() -> Vec<Crate> {
    LAYERS.iter().map(|(folder, _)| Crate::read(folder)).collect()
}

fn main() -> ExitCode {
    let crates = crates();
    for library in crates.iter().filter(|member| member.has_api()) {
        std::fs::write(library.api_path(), api::list(library)).expect("the list can be written");
    }
    let mut problems = crates::forbidden_dependencies(&crates);
    problems.extend(crates.iter().filter_map(cycles::find));
    problems.iter().for_each(|problem| eprintln!("{problem}"));
    if problems.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_member_of_the_workspace_has_a_layer() {
        let (mut members, mut known) =
            (crates::members(), Vec::from_iter(LAYERS.iter().map(|layer| layer.0)));
        members.sort();
        known.sort();
        assert_eq!(members, known);
    }

    #[test]
    fn each_crate_uses_only_what_it_may() {
        assert_eq!(crates::forbidden_dependencies(&crates()), [""; 0]);
    }

    #[test]
    fn no_crate_has_a_cycle_of_modules() {
        assert_eq!(Vec::from_iter(crates().iter().filter_map(cycles::find)), [""; 0]);
    }

    #[test]
    fn the_lists_of_public_items_are_up_to_date() {
        for library in crates().iter().filter(|member| member.has_api()) {
            assert!(
                std::fs::read_to_string(library.api_path())
                    .is_ok_and(|list| list == api::list(library)),
                "the public API of {} has changed; run `cargo run -p fragmenta-layout`, and review the difference",
                library.folder
            );
        }
    }
}
