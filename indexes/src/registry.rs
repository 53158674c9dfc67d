//! The methods, by name.

use fragmenta_format::{Entity, Error, Result};

use crate::Method;
use crate::bitmap::Bitmap;
use crate::btree::BTree;
use crate::zonemap::ZoneMap;

/// Every method.
pub static METHODS: &[&dyn Method] = &[&BTree, &Bitmap, &ZoneMap];

/// The method of this name, whatever its case.
pub fn method(name: &str) -> Result<&'static dyn Method> {
    let found = METHODS.iter().copied().find(|method| method.name().eq_ignore_ascii_case(name));
    found.ok_or_else(|| {
        Error::not_found(Entity::Method, name, METHODS.iter().map(|method| method.name()))
    })
}
