//! The methods, by name.

use fragmenta_format::{Entity, Error, Result};

use crate::Method;
use crate::bitmap::Bitmap;
use crate::bloomfilter::BloomFilter;
use crate::btree::BTree;
use crate::fts::FullText;
use crate::ivf::Ivf;
use crate::label_list::LabelList;
use crate::ngram::NGram;
use crate::rtree::RTree;
use crate::zonemap::ZoneMap;

/// Every method.
pub static METHODS: &[&dyn Method] = &[
    &BTree,
    &Bitmap,
    &ZoneMap,
    &BloomFilter,
    &LabelList,
    &NGram,
    &RTree,
    &FullText,
    &Ivf { is_quantized: false },
    &Ivf { is_quantized: true },
];

/// The method of this name, whatever its case.
pub fn method(name: &str) -> Result<&'static dyn Method> {
    let names = |method: &&dyn Method| {
        std::iter::once(method.name()).chain(method.aliases().iter().copied())
    };
    let found =
        METHODS.iter().find(|method| names(method).any(|own| own.eq_ignore_ascii_case(name)));
    found
        .copied()
        .ok_or_else(|| Error::not_found(Entity::Method, name, METHODS.iter().flat_map(names)))
}
