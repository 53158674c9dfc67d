//! Distinct types for ids, versions and timestamps, so that one cannot be passed as another.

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
    /// A table's version, or a position in the database's log. The first commit is 1, and 0 is the
    /// state before it.
    Version(u64), "{}"
}

id! {
    /// The stable id of a column. It survives renames, and is never reused within a table.
    FieldId(u32), "{}"
}

id! {
    /// The id of an index. An index that replaces one of the same name gets a new id.
    IndexId(u32), "{}"
}

id! {
    /// The random id of a table, which is also the name of its folder.
    TableId(u128), "{:032x}"
}

id! {
    /// The random id of a table or of a [`Definition`](crate::Definition).
    ObjectId(u128), "{:032x}"
}

impl ObjectId {
    /// A placeholder in a [`Lineage`](crate::Lineage), for a state of a source that existed only inside a
    /// transaction. No version matches that state, so the view's next refresh is a rebuild.
    pub const UNCOMMITTED_SOURCE: Self = Self(0);
}

impl From<TableId> for ObjectId {
    fn from(table: TableId) -> Self {
        Self(table.0)
    }
}

id! {
    /// Distinguishes a database from its copies. It appears in the names of files in external
    /// locations.
    OwnerId(u64), "{:016x}"
}

id! {
    /// The random id of a transaction, by which a writer recognizes its own commit.
    TransactionId(u128), "{:032x}"
}

id! {
    /// Microseconds since the start of 1970, in UTC.
    Timestamp(i64), "{}"
}

impl Version {
    /// Formats the range from this version to `last`, as `version 3` or `versions 3 to 5`.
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
