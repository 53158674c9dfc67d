//! The libFuzzer entry point for [`fragmenta_fuzz::QUERIES`].

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let _ = fragmenta_fuzz::QUERIES.run(input);
});
