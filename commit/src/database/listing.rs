//! Lists the database's log. One listing shows a reader the entries, receipts and reservations.

use fragmenta_format::{Folder, Result, Stamp, TransactionId, Version};

use super::reservation::Lease;
use crate::files::{in_log, list_log, numbered, split_number};

/// Returns the path of an entry's receipt: a copy that its writer adds before it acknowledges the
/// commit. A receipt proves that a lost entry existed, and a repair restores the entry from it.
pub(super) fn receipt_path(folder: &Folder, position: Version, id: TransactionId) -> String {
    in_log(folder, &numbered(position, &format!("receipt-{id}")))
}

/// Returns a name for a file that holds a large edit of the entry at `position`.
pub(super) fn large_edit_name(position: Version, random: u128) -> String {
    numbered(position, &format!("table-{random:032x}"))
}

/// The log's files from some position on, by kind and in ascending order.
#[derive(Debug, Default)]
pub(super) struct Listing {
    pub(super) entries: Vec<Version>,
    pub(super) receipts: Vec<(Version, TransactionId)>,
    pub(super) leases: Vec<Lease>,
}

impl Listing {
    pub(super) fn from(folder: &Folder, first: Version) -> Result<Self> {
        let mut listing = Self::default();
        for name in list_log(folder, first, usize::MAX)? {
            match split_number(&name) {
                Some((position, "edit")) => listing.entries.push(position),
                Some((position, rest)) => {
                    let id = rest.strip_prefix("receipt-").map(|id| u128::from_str_radix(id, 16));
                    let id = id.and_then(Result::ok).map(TransactionId::new);
                    listing.receipts.extend(id.map(|id| (position, id)));
                }
                None => listing.leases.extend(Lease::parse(&name)),
            }
        }
        Ok(listing)
    }

    /// Returns the last committed position, or 0 for an empty log.
    pub(super) fn last(&self) -> Version {
        let last_receipt = self.receipts.last().map(|(position, _)| *position);
        self.entries.last().copied().max(last_receipt).unwrap_or_default()
    }

    /// Returns whether the entry with this stamp is still in the log, judging by file names alone.
    pub(super) fn has(&self, entry: Stamp) -> bool {
        let is_another = |(position, id): &(Version, TransactionId)| {
            *position == entry.version && *id != entry.transaction
        };
        self.entries.contains(&entry.version) && !self.receipts.iter().any(is_another)
    }
}
