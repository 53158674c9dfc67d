//! Sorted listings from stores that promise no order, such as S3's directory buckets.

use futures::TryStreamExt;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, Result};

use crate::Listed;

/// The number of names in one page of a listing. If a whole page is ascending, the store is taken to sort its listings.
const PAGE_NAMES: usize = 1000;

/// Returns the first `limit` names in `folder` that sort after `after`. It reads the whole listing, unless the store
/// has shown that it sorts.
pub(super) async fn names_after(
    objects: &dyn ObjectStore,
    folder: &Path,
    after: &str,
    limit: usize,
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
            if names.len() == limit.max(PAGE_NAMES) && names.is_sorted() {
                break;
            }
        }
    }
    names.sort_unstable();
    names.truncate(limit);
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
