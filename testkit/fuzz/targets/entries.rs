//! The libFuzzer entry point for [`fragmenta_fuzz::ENTRIES`].

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let _ = fragmenta_fuzz::ENTRIES.run(input);
});
