//! The libFuzzer entry point for [`fragmenta_fuzz::EDITS`].

#![no_main]

use fragmenta_fuzz::EDITS;

libfuzzer_sys::fuzz_target!(init: EDITS.write_seeds(), |input: &[u8]| {
    let _ = EDITS.run(input);
});
