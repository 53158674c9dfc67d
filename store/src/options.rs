//! The options of an object store, and which of them are secret.

use std::collections::BTreeMap;

/// An object store's settings, such as `aws_endpoint`. Each is named like its environment variable.
pub type Options = BTreeMap<String, String>;

/// Whether an option holds a credential, or says where to find one.
pub fn is_secret(name: &str, value: &str) -> bool {
    let name = name.to_lowercase();
    // Without a login, a proxy's address is no secret. A worker that lacked it would bypass the proxy.
    if name.ends_with("proxy_url") {
        return value.contains('@');
    }
    let secret_words =
        ["key", "secret", "token", "password", "credential", "sas", "service_account"];
    // These options choose a method of encryption or authentication, and grant no access.
    let harmless = ["sse_kms_key_id", "sse_bucket_key_enabled", "credential_type"];
    secret_words.iter().any(|word| name.contains(word))
        && !harmless.iter().any(|suffix| name.ends_with(suffix))
}
