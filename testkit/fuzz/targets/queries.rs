//! The libFuzzer entry point for [`fragmenta_fuzz::QUERIES`].

#![no_main]

use fragmenta_fuzz::QUERIES;

libfuzzer_sys::fuzz_target!(init: QUERIES.write_seeds(), |input: &[u8]| {
    let _ = QUERIES.run(input);
});
