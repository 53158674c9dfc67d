//! Keeps the library loaded until the process ends.
//!
//! The JVM unloads a library with its class loader, as Flink does after each job. Our thread pools would outlive their code.

fn main() {
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux") {
        println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    }
}
