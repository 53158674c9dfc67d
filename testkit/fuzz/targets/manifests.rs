//! The libFuzzer entry point for [`fragmenta_fuzz::MANIFESTS`].

#![no_main]

use fragmenta_fuzz::MANIFESTS;

libfuzzer_sys::fuzz_target!(init: MANIFESTS.write_seeds(), |input: &[u8]| {
    let _ = MANIFESTS.run(input);
});
