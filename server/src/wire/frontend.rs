//! Parses the messages that a client sends.

use fragmenta_postgres::Fields;
use fragmenta_postgres::error::{Failure, Result};

/// Reads a list of format codes, as whether each is binary.
fn formats(fields: &mut Fields<'_>) -> Result<Vec<bool>> {
    fields.list(|fields| match fields.int16()? {
        code @ (0 | 1) => Ok(code == 1),
        code => Err(Failure::protocol(format!("there is no format {code}"))),
    })
}

fn target(fields: &mut Fields<'_>) -> Result<Target> {
    match fields.array()? {
        [b'S'] => fields.name().map(Target::Statement),
        [b'P'] => fields.name().map(Target::Portal),
        _ => Err(Failure::protocol("a message is for neither a statement nor a portal")),
    }
}

/// The first message of a connection.
#[derive(Debug)]
pub(crate) enum StartupMessage {
    Tls,
    GssEncryption,
    Cancel { process: i32, key: i32 },
    Startup { minor_version: u16, parameters: Vec<(String, String)> },
}

impl StartupMessage {
    pub(crate) fn parse(body: &[u8]) -> Result<Self> {
        let mut fields = Fields::new(body);
        Ok(match (fields.int16()?, fields.int16()? as u16) {
            (1234, 5678) => Self::Cancel { process: fields.int32()?, key: fields.int32()? },
            (1234, 5679) => Self::Tls,
            (1234, 5680) => Self::GssEncryption,
            (3, minor_version) => {
                let mut parameters = Vec::new();
                while let name = fields.name()?
                    && !name.is_empty()
                {
                    parameters.push((name, fields.name()?));
                }
                Self::Startup { minor_version, parameters }
            }
            (major, minor) => {
                return Err(Failure::fatal(
                    "0A000",
                    format!("the server speaks protocol 3.0, and not {major}.{minor}"),
                ));
            }
        })
    }
}

#[derive(Debug)]
pub(crate) enum Target {
    Statement(String),
    Portal(String),
}

#[derive(Debug)]
pub(crate) enum Message {
    /// A step of the login.
    Password(Vec<u8>),
    Query(Vec<u8>),
    Parse {
        name: String,
        text: Vec<u8>,
        types: Vec<u32>,
    },
    Bind {
        portal: String,
        statement: String,
        formats: Vec<bool>,
        values: Vec<Option<Vec<u8>>>,
        result_formats: Vec<bool>,
    },
    Describe(Target),
    Execute {
        portal: String,
        max_rows: Option<u64>,
    },
    Close(Target),
    Flush,
    Sync,
    CopyData(Vec<u8>),
    CopyDone,
    CopyFail(String),
    FunctionCall,
    Terminate,
}

impl Message {
    pub(crate) const EXECUTE: u8 = b'E';
    pub(crate) const SYNC: u8 = b'S';

    pub(crate) fn parse(kind: u8, body: &[u8]) -> Result<Self> {
        let mut fields = Fields::new(body);
        let message = match kind {
            b'p' => return Ok(Self::Password(body.to_vec())),
            b'd' => return Ok(Self::CopyData(body.to_vec())),
            b'F' => return Ok(Self::FunctionCall),
            b'Q' => Self::Query(fields.terminated()?.to_vec()),
            b'P' => Self::Parse {
                name: fields.name()?,
                text: fields.terminated()?.to_vec(),
                types: fields.list(|fields| Ok(fields.int32()? as u32))?,
            },
            b'B' => Self::Bind {
                portal: fields.name()?,
                statement: fields.name()?,
                formats: formats(&mut fields)?,
                values: fields.list(|fields| Ok(fields.value()?.map(<[u8]>::to_vec)))?,
                result_formats: formats(&mut fields)?,
            },
            b'D' => Self::Describe(target(&mut fields)?),
            Self::EXECUTE => Self::Execute {
                portal: fields.name()?,
                max_rows: u64::try_from(fields.int32()?).ok().filter(|rows| *rows > 0),
            },
            b'C' => Self::Close(target(&mut fields)?),
            b'H' => Self::Flush,
            Self::SYNC => Self::Sync,
            b'c' => Self::CopyDone,
            b'f' => Self::CopyFail(String::from_utf8_lossy(fields.terminated()?).into_owned()),
            b'X' => Self::Terminate,
            other => return Err(Failure::protocol(format!("there is no message of type {other}"))),
        };
        match fields.remaining() {
            0 => Ok(message),
            _ => Err(Failure::protocol("a message is longer than its fields")),
        }
    }

    /// Parses the first step of SASL, and returns the mechanism and its data.
    pub(crate) fn sasl_start(body: &[u8]) -> Result<(String, &[u8])> {
        let mut fields = Fields::new(body);
        Ok((fields.name()?, fields.value()?.unwrap_or_default()))
    }
}
