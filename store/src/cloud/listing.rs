//! Sorted listings from stores that promise no order, such as S3's directory buckets.

use futures::TryStreamExt;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, Result};

use crate::Listed;

/// A listing that starts with a full page of ascending names comes from a store that sorts.
const PAGE_NAMES: usize = 1000;

/// The first `most` names after `after` in `folder`. It stops early only where the store has shown that it sorts.
pub(super) async fn names_after(
    objects: &dyn ObjectStore,
    folder: &Path,
    after: &str,
    most: usize,
) -> Result<Vec<String>> {
    let mut listing = objects.list_with_offset(Some(folder), &folder.clone().join(after));
    let mut names = Vec::new();
    while let Some(object) = listing.try_next().await? {
        let name = object
            .location
            .as_ref()
            .strip_prefix(folder.as_ref())
            .and_then(|rest| rest.strip_prefix('/'));
        if let Some(name) = name.filter(|name| *name > after && !name.contains('/')) {
            names.push(name.to_owned());
            if names.len() == most.max(PAGE_NAMES) && names.is_sorted() {
                break;
            }
        }
    }
    names.sort_unstable();
    names.truncate(most);
    Ok(names)
}

/// Every object below `prefix`, ascending by path.
pub(super) async fn inventory(
    objects: &dyn ObjectStore,
    prefix: Option<&Path>,
) -> Result<Vec<Listed>> {
    let listed = |object: ObjectMeta| Listed {
        path: object.location.into(),
        size: object.size,
        modified: object.last_modified.into(),
    };
    let mut files: Vec<Listed> = objects.list(prefix).map_ok(listed).try_collect().await?;
    files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    Ok(files)
}
