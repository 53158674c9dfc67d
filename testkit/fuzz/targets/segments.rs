//! The libFuzzer entry point for [`fragmenta_fuzz::SEGMENTS`].

#![no_main]

use fragmenta_fuzz::SEGMENTS;

libfuzzer_sys::fuzz_target!(init: SEGMENTS.write_seeds(), |input: &[u8]| {
    let _ = SEGMENTS.run(input);
});
