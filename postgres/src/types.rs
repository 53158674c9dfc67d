//! PostgreSQL's types, and the one that stands for each of Arrow's.

use arrow::datatypes::{DataType, Field};

/// A type that is not an array, named as in `pg_type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each variant is the type of its name")]
pub enum Scalar {
    Bool,
    Bytea,
    Int2,
    Int4,
    Int8,
    Float4,
    Float8,
    Numeric,
    Text,
    Varchar,
    Uuid,
    Date,
    Time,
    Timestamp,
    TimestampTz,
    Interval,
    Json,
}

/// For each [`Scalar`] in order: its oid, that of its arrays, its size or −1, its name in `pg_type`, and its name in SQL.
const SCALARS: [(Scalar, u32, u32, i16, &str, &str); 17] = [
    (Scalar::Bool, 16, 1000, 1, "bool", "boolean"),
    (Scalar::Bytea, 17, 1001, -1, "bytea", "bytea"),
    (Scalar::Int2, 21, 1005, 2, "int2", "smallint"),
    (Scalar::Int4, 23, 1007, 4, "int4", "integer"),
    (Scalar::Int8, 20, 1016, 8, "int8", "bigint"),
    (Scalar::Float4, 700, 1021, 4, "float4", "real"),
    (Scalar::Float8, 701, 1022, 8, "float8", "double precision"),
    (Scalar::Numeric, 1700, 1231, -1, "numeric", "numeric"),
    (Scalar::Text, 25, 1009, -1, "text", "text"),
    (Scalar::Varchar, 1043, 1015, -1, "varchar", "character varying"),
    (Scalar::Uuid, 2950, 2951, 16, "uuid", "uuid"),
    (Scalar::Date, 1082, 1182, 4, "date", "date"),
    (Scalar::Time, 1083, 1183, 8, "time", "time without time zone"),
    (Scalar::Timestamp, 1114, 1115, 8, "timestamp", "timestamp without time zone"),
    (Scalar::TimestampTz, 1184, 1185, 8, "timestamptz", "timestamp with time zone"),
    (Scalar::Interval, 1186, 1187, 16, "interval", "interval"),
    (Scalar::Json, 114, 199, -1, "json", "json"),
];

/// A scalar type, or an array of one with a single dimension.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type {
    /// The type, or that of the array's items.
    pub scalar: Scalar,
    /// Whether it is an array.
    pub is_array: bool,
}

impl From<Scalar> for Type {
    fn from(scalar: Scalar) -> Self {
        Self { scalar, is_array: false }
    }
}

impl Type {
    /// Every type.
    pub fn all() -> impl Iterator<Item = Self> {
        SCALARS.iter().flat_map(|(scalar, ..)| {
            [false, true].map(|is_array| Self { scalar: *scalar, is_array })
        })
    }

    /// Returns the type that a value with this `oid` is read as.
    pub fn with_oid(oid: u32) -> Option<Self> {
        match oid {
            // `"char"`, `name` and `character`.
            18 | 19 | 1042 => Some(Scalar::Text.into()),
            // `oid`.
            26 => Some(Scalar::Int8.into()),
            _ => Self::all().find(|kind| kind.oid() == oid),
        }
    }

    /// Returns the type that `field` is sent as. Structs, maps and nested lists are JSON.
    pub fn of(field: &Field) -> Self {
        use DataType::*;
        let scalar = match field.data_type() {
            Dictionary(_, values) => {
                return Self::of(&field.clone().with_data_type(values.as_ref().clone()));
            }
            RunEndEncoded(_, values) => return Self::of(values),
            List(item)
            | LargeList(item)
            | FixedSizeList(item, _)
            | ListView(item)
            | LargeListView(item) => match Self::of(item) {
                Self { scalar, is_array: false } if scalar != Scalar::Json => {
                    return Self { scalar, is_array: true };
                }
                _ => Scalar::Json,
            },
            _ if fragmenta::conform::is_uuid(field) => Scalar::Uuid,
            Boolean => Scalar::Bool,
            Int8 | Int16 | UInt8 => Scalar::Int2,
            Int32 | UInt16 => Scalar::Int4,
            Int64 | UInt32 | UInt64 => Scalar::Int8,
            Float16 | Float32 => Scalar::Float4,
            Float64 => Scalar::Float8,
            Decimal32(..) | Decimal64(..) | Decimal128(..) | Decimal256(..) => Scalar::Numeric,
            Null | Utf8 | LargeUtf8 | Utf8View => Scalar::Text,
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Scalar::Bytea,
            Date32 | Date64 => Scalar::Date,
            Time32(_) | Time64(_) => Scalar::Time,
            Timestamp(_, None) => Scalar::Timestamp,
            Timestamp(_, Some(_)) => Scalar::TimestampTz,
            Interval(_) | Duration(_) => Scalar::Interval,
            Struct(_) | Map(..) | Union(..) => Scalar::Json,
        };
        scalar.into()
    }

    /// The type's id in `pg_type`.
    pub fn oid(self) -> u32 {
        let (_, oid, array_oid, ..) = SCALARS[self.scalar as usize];
        if self.is_array { array_oid } else { oid }
    }

    /// The size of a value in bytes, or −1 if it varies.
    pub fn size(self) -> i16 {
        if self.is_array { -1 } else { SCALARS[self.scalar as usize].3 }
    }

    /// The name in `pg_type`.
    pub fn name(self) -> String {
        format!("{}{}", if self.is_array { "_" } else { "" }, SCALARS[self.scalar as usize].4)
    }

    /// The name in SQL, with the length or the digits that a `modifier` encodes.
    pub fn sql_name(self, modifier: i64) -> String {
        let size = match (self.scalar, modifier - 4) {
            (Scalar::Numeric, digits @ 0..) => format!("({},{})", digits >> 16, digits & 0xFFFF),
            (Scalar::Varchar, length @ 0..) => format!("({length})"),
            _ => String::new(),
        };
        format!(
            "{}{size}{}",
            SCALARS[self.scalar as usize].5,
            if self.is_array { "[]" } else { "" }
        )
    }
}
