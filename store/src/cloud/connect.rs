//! From an address and options to a client, and keeping credentials out of what it says.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use object_store::ObjectStore;
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use url::Url;

use crate::location::{Options, is_secret};

const HIDDEN: &str = "<hidden>";

/// The values that no message may have.
pub(super) struct Secrets(Vec<String>);

impl Secrets {
    pub(super) fn new(options: &Options) -> Self {
        let environment = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        let ours = environment.filter(|(name, _)| {
            ["AWS_", "AZURE_", "GOOGLE_"].iter().any(|start| name.starts_with(start))
        });
        let values = ours
            .chain(options.clone())
            .filter(|(name, value)| is_secret(name) && !value.is_empty())
            .map(|(_, value)| value);
        Self(values.collect())
    }

    /// A server's reply may quote a key, and the query of a request's address may be a signature.
    pub(super) fn scrub(&self, message: &str) -> String {
        let words = message.split(' ').map(|word| match word.split_once('?') {
            Some((address, _)) if address.contains("://") => address,
            _ => word,
        });
        self.0.iter().fold(words.collect::<Vec<&str>>().join(" "), |message, secret| {
            message.replace(secret, HIDDEN)
        })
    }
}

/// It makes no request. `options` go before the environment's.
pub(super) fn client(address: &str, options: &Options) -> io::Result<Arc<dyn ObjectStore>> {
    let invalid =
        |cause: &dyn std::fmt::Display| io::Error::new(ErrorKind::InvalidInput, cause.to_string());
    let url = Url::parse(address).map_err(|cause| invalid(&cause))?;
    if url.password().is_some() || url.query().is_some() || url.fragment().is_some() {
        return Err(invalid(
            &"an address has no credentials and no query; give those in the environment or as options",
        ));
    }
    macro_rules! build {
        ($builder:ident) => {{
            let mut builder = $builder::from_env().with_url(address);
            for (name, value) in options {
                builder = builder.with_config(
                    name.to_lowercase().parse().map_err(|cause| invalid(&cause))?,
                    value,
                );
            }
            let prefix = Path::from_url_path(url.path()).map_err(|cause| invalid(&cause))?;
            Arc::new(PrefixStore::new(builder.build().map_err(|cause| invalid(&cause))?, prefix))
        }};
    }
    Ok(match url.scheme() {
        "s3" | "s3a" => build!(AmazonS3Builder),
        "gs" => build!(GoogleCloudStorageBuilder),
        "az" | "abfs" | "abfss" => build!(MicrosoftAzureBuilder),
        _ => {
            return Err(io::Error::new(ErrorKind::Unsupported, "such an address is not supported"));
        }
    })
}
