//! The libFuzzer entry point for [`fragmenta_fuzz::STATEMENTS`].

#![no_main]

use fragmenta_fuzz::STATEMENTS;

libfuzzer_sys::fuzz_target!(init: STATEMENTS.write_seeds(), |input: &[u8]| {
    let _ = STATEMENTS.run(input);
});
