//! The options of an object store, and which of them are secret.

use std::collections::BTreeMap;

/// An object store's settings, such as `aws_endpoint`, under the names that its environment variables have.
pub type Options = BTreeMap<String, String>;

/// Whether the option with this name is, or leads to, a credential.
pub fn is_secret(name: &str) -> bool {
    let name = name.to_lowercase();
    let marks =
        ["key", "secret", "token", "password", "credential", "sas", "service_account", "proxy_url"];
    // These say how to encrypt or to sign in, and give access to nothing.
    let harmless = ["sse_kms_key_id", "sse_bucket_key_enabled", "credential_type"];
    marks.iter().any(|mark| name.contains(mark)) && !harmless.iter().any(|end| name.ends_with(end))
}
