//! Numbers that must not be mixed up.

use std::fmt;

macro_rules! id {
    ($(#[$doc:meta])* $name:ident($number:ty), $format:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name($number);

        impl $name {
            /// Wraps a number.
            pub const fn new(number: $number) -> Self {
                Self(number)
            }

            /// The number.
            pub const fn get(self) -> $number {
                self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, $format, self.0)
            }
        }
    };
}

id! {
    /// Counts a log's commits. Version 0 is the time before the first.
    Version(u64), "{}"
}

id! {
    /// Names a column for life, through renames. It is never given twice in a table.
    FieldId(u32), "{}"
}

id! {
    /// Names an index. One that replaces another of the same name has another id.
    IndexId(u32), "{}"
}

id! {
    /// A random name for a table, which is also the name of its folder.
    TableId(u128), "{:032x}"
}

id! {
    /// A random name for a table, or for one definition of a view, an arrangement or a cluster.
    ObjectId(u128), "{:032x}"
}

impl From<TableId> for ObjectId {
    fn from(table: TableId) -> Self {
        Self(table.0)
    }
}

id! {
    /// Tells a database from its copies, in the names of the files that it keeps outside its own folder.
    OwnerId(u64), "{:016x}"
}

id! {
    /// A random name for a transaction, by which its writer knows its own edit.
    TransactionId(u128), "{:032x}"
}

id! {
    /// Microseconds since the start of 1970, in UTC.
    Timestamp(i64), "{}"
}

impl Version {
    /// This version up to `last`, in words: `version 3`, or `versions 3 to 5`.
    pub fn up_to(self, last: Self) -> String {
        if self == last { format!("version {self}") } else { format!("versions {self} to {last}") }
    }

    /// The version before this one, or 0.
    pub const fn previous(self) -> Self {
        Self(self.0.saturating_sub(1))
    }

    /// The version after this one.
    pub const fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }
}
