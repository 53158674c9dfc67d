//! Builds an `object_store` client from an address, options and environment variables.

use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::str::FromStr;
use std::sync::Arc;

use object_store::ObjectStore;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use url::Url;

use super::transport::Connector;
use crate::options::Options;

/// The kinds of object store.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Provider {
    S3,
    Google,
    Azure,
}

/// A bucket, and a prefix in it.
pub(super) struct Address {
    pub(super) provider: Provider,
    url: Url,
    prefix: Path,
}

fn invalid(cause: impl Display) -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, cause.to_string())
}

impl Address {
    pub(super) fn parse(address: &str) -> io::Result<Self> {
        let url = Url::parse(address).map_err(invalid)?;
        if url.password().is_some() || url.query().is_some() || url.fragment().is_some() {
            return Err(invalid(
                "an address must have no credentials and no query; pass them as environment variables or as options",
            ));
        }
        let provider = match url.scheme() {
            "s3" | "s3a" => Provider::S3,
            "gs" => Provider::Google,
            "az" | "abfs" | "abfss" => Provider::Azure,
            _ => {
                return Err(io::Error::new(
                    ErrorKind::Unsupported,
                    "such an address is not supported; use s3://, gs:// or az://",
                ));
            }
        };
        if url.host_str().is_none() {
            return Err(invalid("the address names no bucket"));
        }
        Ok(Self { provider, prefix: Path::from_url_path(url.path()).map_err(invalid)?, url })
    }

    /// Creates a client for the objects at this address, without making a request.
    pub(super) fn connect(
        &self,
        options: &Options,
        environment: &Options,
    ) -> io::Result<Arc<dyn ObjectStore>> {
        macro_rules! build {
            ($builder:ident, $settings:expr) => {{
                let builder =
                    $builder::new().with_url(self.url.as_str()).with_http_connector(Connector);
                let builder = $settings
                    .into_iter()
                    .fold(builder, |builder, (key, value)| builder.with_config(key, value));
                Arc::new(PrefixStore::new(builder.build().map_err(invalid)?, self.prefix.clone()))
            }};
        }
        Ok(match self.provider {
            Provider::S3 => build!(AmazonS3Builder, s3_settings(options, environment)?),
            Provider::Google => {
                build!(GoogleCloudStorageBuilder, google_settings(options, environment)?)
            }
            Provider::Azure => build!(MicrosoftAzureBuilder, azure_settings(options, environment)?),
        })
    }
}

impl Provider {
    /// Returns the environment variables that configure this provider, with their names in lower case.
    pub(super) fn environment(self) -> Options {
        let (prefix, other) = match self {
            Self::S3 => ("AWS_", None),
            Self::Google => ("GOOGLE_", Some("SERVICE_ACCOUNT")),
            Self::Azure => ("AZURE_", Some("IDENTITY_ENDPOINT")),
        };
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        let relevant =
            variables.filter(|(name, _)| name.starts_with(prefix) || Some(name.as_str()) == other);
        relevant.map(|(name, value)| (name.to_lowercase(), value)).collect()
    }
}

/// Merges the environment's settings with `options`, which take precedence.
///
/// Each of `choices` lists alternative groups of keys for one purpose, such as authentication. `object_store` prefers
/// some alternatives to others, whether they came from an option or from the environment. So if the options use one
/// alternative, the environment's values for the other alternatives are left out.
fn merge<K: FromStr<Err: Display> + PartialEq>(
    options: &Options,
    environment: &Options,
    choices: &[&[&[K]]],
) -> io::Result<Vec<(K, String)>> {
    let given = options
        .iter()
        .map(|(name, value)| Ok((name.to_lowercase().parse().map_err(invalid)?, value.clone())));
    let given: Vec<(K, String)> = given.collect::<io::Result<_>>()?;
    let is_given = |key: &K| given.iter().any(|(other, _)| other == key);
    let is_overruled = |key: &K| {
        choices.iter().any(|alternatives| {
            let chosen = || alternatives.iter().filter(|keys| keys.iter().any(is_given));
            alternatives.iter().any(|keys| keys.contains(key))
                && chosen().next().is_some()
                && !chosen().any(|keys| keys.contains(key))
        })
    };
    let inherited =
        environment.iter().filter_map(|(name, value)| Some((name.parse().ok()?, value.clone())));
    let mut settings: Vec<(K, String)> =
        inherited.filter(|(key, _)| !is_given(key) && !is_overruled(key)).collect();
    settings.extend(given);
    Ok(settings)
}

fn s3_settings(
    options: &Options,
    environment: &Options,
) -> io::Result<Vec<(AmazonS3ConfigKey, String)>> {
    use AmazonS3ConfigKey::*;
    let key = |name: &str| name.parse::<AmazonS3ConfigKey>().map_err(invalid);
    let encryption = key("server_side_encryption")?;
    let kms_key = key("sse_kms_key_id")?;
    let customer_key = key("sse_customer_key_base64")?;

    // A session token is valid only with its own secret key, so a key in the options drops the environment's token.
    let mut environment = environment.clone();
    if options.keys().any(|name| name.to_lowercase().parse().ok() == Some(SecretAccessKey)) {
        environment.retain(|name, _| name.parse().ok() != Some(Token));
    }
    let identities: &[&[_]] = &[
        &[AccessKeyId, SecretAccessKey, Token],
        &[WebIdentityTokenFile],
        &[ContainerCredentialsRelativeUri],
        &[ContainerCredentialsFullUri, ContainerAuthorizationTokenFile],
    ];
    let mut settings = merge(
        options,
        &environment,
        &[
            identities,
            &[&[Endpoint], &[S3Endpoint]],
            &[&[Region], &[DefaultRegion]],
            &[&[kms_key], &[customer_key]],
        ],
    )?;
    // Without a kind of encryption, `object_store` would ignore the key.
    for (key, kind) in [(kms_key, "aws:kms"), (customer_key, "sse-c")] {
        if settings.iter().any(|(set, _)| *set == key) {
            settings.insert(0, (encryption, kind.to_owned()));
        }
    }
    Ok(settings)
}

fn google_settings(
    options: &Options,
    environment: &Options,
) -> io::Result<Vec<(GoogleConfigKey, String)>> {
    use GoogleConfigKey::*;
    merge(
        options,
        environment,
        &[&[&[ServiceAccount], &[ServiceAccountKey], &[ApplicationCredentials], &[BearerToken]]],
    )
}

fn azure_settings(
    options: &Options,
    environment: &Options,
) -> io::Result<Vec<(AzureConfigKey, String)>> {
    use AzureConfigKey::*;
    let identities: &[&[_]] = &[
        &[AccessKey],
        &[SasKey],
        &[Token],
        &[ClientSecret],
        &[FederatedTokenFile],
        &[FabricSessionToken],
    ];
    merge(options, environment, &[identities])
}
