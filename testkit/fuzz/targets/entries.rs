//! The libFuzzer entry point for [`fragmenta_fuzz::ENTRIES`].

#![no_main]

use fragmenta_fuzz::ENTRIES;

libfuzzer_sys::fuzz_target!(init: ENTRIES.write_seeds(), |input: &[u8]| {
    let _ = ENTRIES.run(input);
});
