//! The options of `CREATE CONNECTION`.

use std::collections::BTreeMap;
use std::net::IpAddr;

use fragmenta::{Entity, Error, Result};

const OPTIONS: [&str; 6] = ["host", "port", "user", "database", "password secret", "ssl mode"];

/// Whether to encrypt, and what to check of the server's certificate. The names are libpq's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SslMode {
    Disable,
    Prefer,
    Require,
    VerifyFull,
}

/// Where an upstream database is, and how to log in.
#[derive(Clone, Debug)]
pub(crate) struct Connection {
    pub(crate) host: String,
    pub(crate) port: u16,
    pub(crate) user: String,
    pub(crate) database: String,
    /// The environment variable that holds the password.
    pub(crate) secret: Option<String>,
    pub(crate) ssl_mode: SslMode,
}

impl Connection {
    pub(crate) fn new(options: &BTreeMap<String, String>) -> Result<Self> {
        if let Some(unknown) = options.keys().find(|name| !OPTIONS.contains(&name.as_str())) {
            return Err(Error::not_found(Entity::Option, unknown, OPTIONS));
        }
        let required = |name: &str| {
            let value =
                options.get(name).filter(|value| !value.is_empty() && !value.contains('\0'));
            value.cloned().ok_or_else(|| {
                Error::invalid(format!("a connection needs a {}", name.to_uppercase()))
            })
        };
        let host = required("host")?;
        if !host.chars().all(|letter| letter.is_alphanumeric() || "-._:".contains(letter)) {
            // The text is not shown, since a URL may hold a password.
            return Err(Error::invalid("HOST takes only a host's name or its IP address"));
        }
        let port = options.get("port").map_or(Ok(5432), |port| {
            port.parse().map_err(|_| {
                Error::invalid(format!("PORT must be a number up to 65535, not '{port}'"))
            })
        })?;
        let ssl_mode = match options
            .get("ssl mode")
            .map(|mode| mode.to_lowercase().replace('_', "-"))
            .as_deref()
        {
            None if is_loopback(&host) => SslMode::Prefer,
            None | Some("verify-full") => SslMode::VerifyFull,
            Some("require") => SslMode::Require,
            Some("prefer") => SslMode::Prefer,
            Some("disable") => SslMode::Disable,
            Some(other) => {
                return Err(Error::invalid(format!(
                    "SSL MODE is 'verify-full', 'require', 'prefer' or 'disable', not '{other}'"
                )));
            }
        };
        let secret = options
            .get("password secret")
            .map(|name| format!("FRAGMENTA_SECRET_{}", name.to_uppercase()));
        Ok(Self {
            host,
            port,
            user: required("user")?,
            database: required("database")?,
            secret,
            ssl_mode,
        })
    }

    /// Whether the connection is safe from eavesdropping, and from a false server.
    pub(crate) fn is_private(&self) -> bool {
        self.ssl_mode == SslMode::VerifyFull || is_loopback(&self.host)
    }

    pub(crate) fn address(&self) -> String {
        format!("PostgreSQL at {}:{}", self.host, self.port)
    }

    pub(crate) fn password(&self) -> Result<String> {
        let problem = match &self.secret {
            Some(variable) if let Ok(password) = std::env::var(variable) => return Ok(password),
            Some(variable) => format!("the environment variable {variable} is not set"),
            None => "the connection has no PASSWORD SECRET".to_owned(),
        };
        Err(Error::invalid(format!("{} asks for a password, and {problem}", self.address())))
    }
}

fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}
