//! `fragmenta serve`, which serves PostgreSQL's clients, and `fragmenta user`, which edits its file of users.

use std::io::{IsTerminal, stdin};
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use fragmenta::Database;
use fragmenta_server::{Server, ServerOptions, Users};
use fragmenta_sql::Role;

use crate::error::{Failure, Result};
use crate::json_log::JsonLog;
use crate::terminal::{Terminal, eprint_line, print_line};

#[derive(Args)]
pub(crate) struct Arguments {
    /// The address to listen on. Port 0 picks a free one. Any address but loopback needs --users and TLS
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:6875", value_parser = address)]
    listen: SocketAddr,
    /// The file that `fragmenta user` writes [default: one admin, with a random password]
    #[arg(long, value_name = "FILE")]
    users: Option<PathBuf>,
    /// The server's certificate chain, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Treat every user as a reader, and run no maintenance
    #[arg(long)]
    read_only: bool,
    /// Serve Prometheus' metrics on this loopback address
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    metrics: Option<SocketAddr>,
}

#[derive(Subcommand)]
pub(crate) enum UserCommand {
    /// Add a user, or change one. The password is read from standard input
    Add {
        name: String,
        /// reader, writer or admin
        #[arg(long, value_parser = |name: &str| Role::named(name).ok_or("the roles are reader, writer and admin"))]
        role: Role,
    },
    /// Remove a user. Connections that are open stay open
    Remove { name: String },
    /// List the users and their roles
    List,
}

fn address(text: &str) -> std::io::Result<SocketAddr> {
    text.to_socket_addrs()?.next().ok_or(std::io::ErrorKind::NotFound.into())
}

pub(crate) fn run(database: &Database, arguments: Arguments, terminal: &Terminal) -> Result<()> {
    let mut options = ServerOptions::new(arguments.listen);
    (options.users, options.tls) = (arguments.users, arguments.tls_cert.zip(arguments.tls_key));
    (options.is_read_only, options.metrics) = (arguments.read_only, arguments.metrics);
    let server = Server::bind(database, &options)?;
    // It fails only if a subscriber is set already.
    let _ = tracing::subscriber::set_global_default(JsonLog);
    let address = server.address();
    if let Some(file) = server.password_file() {
        let (file, host, port) = (file.display(), address.ip(), address.port());
        eprint_line(format_args!(
            "connect with: PGPASSFILE='{file}' psql -h {host} -p {port} -U fragmenta"
        ));
    }
    if let Some(metrics) = server.metrics_address() {
        eprint_line(format_args!("metrics on http://{metrics}/metrics"));
    }
    eprint_line(format_args!("listening on {address}"));
    server.run(&terminal.begin().monitor);
    Ok(())
}

pub(crate) fn edit_users(file: &Path, command: UserCommand, terminal: &Terminal) -> Result<()> {
    let is_new = matches!(command, UserCommand::Add { .. }) && !file.exists();
    let mut users = if is_new { Users::default() } else { Users::load(file)? };
    match command {
        UserCommand::List => {
            return users
                .roles()
                .try_for_each(|(name, role)| print_line(format_args!("{name} {}", role.name())));
        }
        UserCommand::Remove { name } => users.remove(&name)?,
        UserCommand::Add { name, role } => {
            terminal.idle();
            let password = match stdin().is_terminal() {
                true => rpassword::prompt_password("Password: "),
                false => stdin().lines().next().unwrap_or(Ok(String::new())),
            };
            users.add(&name, role, &password.map_err(Failure::io("standard input"))?)?;
        }
    }
    Ok(users.save(file)?)
}
