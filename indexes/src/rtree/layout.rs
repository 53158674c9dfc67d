//! The nodes of an rtree and their encoding. The leaves are the first blocks, and every node comes after its
//! children.

use fragmenta_filter::Bounds;
use fragmenta_format::FormatError;

use crate::codec::{Decoder, Encoder};
use crate::segment_file::Decode;

const SIGN: u32 = 1 << 31;

/// A bounding box and its target: a row in a leaf, and otherwise the block of a child node.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub(super) bounds: [f32; 4],
    pub(super) target: u32,
}

impl Entry {
    /// Rounds `bounds` outward to 32-bit floats.
    #[inline]
    pub(super) fn around(bounds: Bounds, target: u32) -> Self {
        let [x1, y1, x2, y2] = bounds;
        let up = |exact: f64| {
            let near = ordered(exact as f32);
            unordered(near + u32::from(f64::from(exact as f32) < exact))
        };
        Self { bounds: [-up(-x1), -up(-y1), up(x2), up(y2)], target }
    }

    /// Returns the smallest box that contains all of `entries`.
    pub(super) fn over(entries: &[Self], target: u32) -> Self {
        let mut bounds = [f32::INFINITY, f32::INFINITY, f32::NEG_INFINITY, f32::NEG_INFINITY];
        for Self { bounds: inner, .. } in entries {
            for axis in 0..2 {
                bounds[axis] = if inner[axis] < bounds[axis] { inner[axis] } else { bounds[axis] };
                bounds[axis + 2] = if inner[axis + 2] > bounds[axis + 2] {
                    inner[axis + 2]
                } else {
                    bounds[axis + 2]
                };
            }
        }
        Self { bounds, target }
    }
}

/// Maps a float to an integer with the same order, so that adding 1 yields the next float.
#[inline]
pub(super) fn ordered(float: f32) -> u32 {
    let bits = float.to_bits();
    bits ^ ((bits as i32 >> 31) as u32 | SIGN)
}

#[inline]
fn unordered(integer: u32) -> f32 {
    f32::from_bits(integer ^ ((!integer as i32 >> 31) as u32 | SIGN))
}

pub(super) struct Node(pub(super) Vec<Entry>);

/// Encodes each box as its offset from the node's minimum, and its extent. Both are small: a node's entries are close
/// together, and a point's extent is at most one float step.
pub(super) fn encode(entries: &[Entry], out: &mut Encoder) {
    for axis in 0..2 {
        let mut lows: Vec<u32> = entries.iter().map(|entry| ordered(entry.bounds[axis])).collect();
        let sides: Vec<u32> = entries
            .iter()
            .zip(&lows)
            .map(|(entry, low)| ordered(entry.bounds[axis + 2]).wrapping_sub(*low))
            .collect();
        let min = lows.iter().copied().min().unwrap_or(0);
        lows.iter_mut().for_each(|low| *low -= min);
        out.number(min).list(&lows).list(&sides);
    }
    out.list(&Vec::from_iter(entries.iter().map(|entry| entry.target)));
}

impl Decode for Node {
    fn decode(bytes: &mut Decoder<'_>) -> Result<Self, FormatError> {
        let mut axis = || Ok::<_, FormatError>((bytes.number()?, bytes.list()?, bytes.list()?));
        let axes = [axis()?, axis()?];
        let targets = bytes.list()?;
        let fits = axes
            .iter()
            .all(|(_, lows, sides)| lows.len() == targets.len() && sides.len() == targets.len());
        FormatError::ensure(fits, "a node's boxes and entries do not match")?;
        let entry = |(index, target): (usize, u32)| {
            let [(x1, x2), (y1, y2)] = axes.each_ref().map(|(min, lows, sides)| {
                let low = min.wrapping_add(lows[index]);
                (unordered(low), unordered(low.wrapping_add(sides[index])))
            });
            Entry { bounds: [x1, y1, x2, y2], target }
        };
        Ok(Self(targets.into_iter().enumerate().map(entry).collect()))
    }

    fn weight(&self) -> usize {
        size_of_val(&self.0[..])
    }
}

pub(super) struct Root {
    pub(super) leaves: u32,
    pub(super) top: Node,
}

impl Decode for Root {
    fn decode(bytes: &mut Decoder<'_>) -> Result<Self, FormatError> {
        Ok(Self { leaves: bytes.number()?, top: Node::decode(bytes)? })
    }

    fn weight(&self) -> usize {
        self.top.weight()
    }
}
