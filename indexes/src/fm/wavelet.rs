//! A wavelet tree in the shape of a Huffman code: a compressed sequence of bytes that counts the occurrences of a byte
//! before any position.
//!
//! Each leaf is a byte value. An inner node has one bit for each byte of the sequence whose leaf is below it, which is
//! set if that leaf is on the right.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use fragmenta_format::FormatError;

use super::bits::{BitWriter, RankedBits};
use crate::{Decoder, Encoder};

/// Stands for an inner node in a stored shape, in which a leaf is its byte value.
const INNER: u32 = 256;

/// The shape of a tree, while it is built.
enum Shape {
    Leaf(u8),
    Inner(Box<[Shape; 2]>),
}

impl Shape {
    /// Returns the Huffman tree for bytes with these `counts`, of which one must be above zero.
    fn of(counts: &[u32; 256]) -> Self {
        let mut shapes: Vec<Option<Self>> = (0..=u8::MAX).map(Self::Leaf).map(Some).collect();
        let used = counts.iter().copied().zip(0..).filter(|(count, _)| *count > 0);
        let mut rarest: BinaryHeap<Reverse<(u32, usize)>> = used.map(Reverse).collect();
        loop {
            let mut take = || {
                let Reverse((count, shape)) = rarest.pop()?;
                Some((count, shapes[shape].take()?))
            };
            let (left_count, left) = take().expect("a page has a byte");
            let Some((right_count, right)) = take() else { return left };
            rarest.push(Reverse((left_count + right_count, shapes.len())));
            shapes.push(Some(Self::Inner(Box::new([left, right]))));
        }
    }

    fn each_leaf(&self, visit: &mut impl FnMut(u8)) {
        match self {
            Self::Leaf(byte) => visit(*byte),
            Self::Inner(children) => children.iter().for_each(|child| child.each_leaf(visit)),
        }
    }

    /// Appends this node and then its descendants to `nodes`, and their bits to `bits`. `bytes` are those that belong
    /// below the node. They are overwritten, and so is `spare`, which is at least as long.
    fn write(
        &self,
        bytes: &mut [u8],
        spare: &mut [u8],
        nodes: &mut Vec<u32>,
        bits: &mut BitWriter,
    ) {
        let [left, right] = match self {
            Self::Leaf(byte) => return nodes.push((*byte).into()),
            Self::Inner(children) => &**children,
        };
        nodes.push(INNER);
        let mut sides = [0u8; 256];
        right.each_leaf(&mut |byte| sides[usize::from(byte)] = 1);
        let (mut lefts, mut rights) = (0, 0);
        for start in (0..bytes.len()).step_by(64) {
            let count = (bytes.len() - start).min(64);
            let mut word = 0;
            for offset in 0..count {
                // Writing to both sides avoids a branch that cannot be predicted.
                let byte = bytes[start + offset];
                let side = sides[usize::from(byte)];
                (bytes[lefts], spare[rights]) = (byte, byte);
                lefts += usize::from(1 - side);
                rights += usize::from(side);
                word |= u64::from(side) << offset;
            }
            bits.push(word, count);
        }
        let (left_bytes, right_bytes) = bytes.split_at_mut(lefts);
        right_bytes.copy_from_slice(&spare[..rights]);
        left.write(left_bytes, spare, nodes, bits);
        right.write(right_bytes, spare, nodes, bits);
    }
}

/// Writes the tree of `bytes`, whose values have these `counts`. It must end the page.
pub(super) fn encode(bytes: &[u8], counts: &[u32; 256], out: &mut Encoder) {
    let (mut nodes, mut bits) = (Vec::new(), BitWriter::default());
    Shape::of(counts).write(&mut bytes.to_vec(), &mut bytes.to_vec(), &mut nodes, &mut bits);
    out.list(&nodes);
    for word in bits.words {
        out.bytes(&word.to_le_bytes());
    }
}

#[derive(Clone, Copy)]
enum Child {
    Leaf(u8),
    /// The node's position in [`WaveletTree::nodes`].
    Inner(u8),
}

struct Node {
    /// Where the node's bits start.
    start: u32,
    ones_before: u32,
    /// The number of leaves in the whole tree that are left of the right child.
    split: usize,
    children: [Child; 2],
}

pub(super) struct WaveletTree {
    bits: RankedBits,
    root: Child,
    nodes: Vec<Node>,
    /// The byte of each leaf, from left to right.
    leaves: Vec<u8>,
}

impl WaveletTree {
    /// Reads the tree of a sequence of `len` bytes.
    pub(super) fn decode(bytes: &mut Decoder<'_>, len: u32) -> Result<Self, FormatError> {
        let mut shape = bytes.list()?.into_iter();
        let words = bytes.rest().as_chunks().0.iter().copied().map(u64::from_le_bytes);
        let bits = RankedBits::new(words);
        let mut tree = Self { bits, root: Child::Leaf(0), nodes: Vec::new(), leaves: Vec::new() };
        tree.root = tree.read_node(&mut shape, &mut 0, len)?;
        Ok(tree)
    }

    /// Reads a node that has `len` bytes below it, and whose bits start at `next_bit`.
    fn read_node(
        &mut self,
        shape: &mut impl Iterator<Item = u32>,
        next_bit: &mut u32,
        len: u32,
    ) -> Result<Child, FormatError> {
        let code = shape.next().ok_or_else(|| FormatError::malformed("a tree lacks a node"))?;
        if let Ok(byte) = u8::try_from(code) {
            self.leaves.push(byte);
            return Ok(Child::Leaf(byte));
        }
        let number = u8::try_from(self.nodes.len()).map_err(FormatError::malformed)?;
        let start = *next_bit;
        *next_bit += len;
        FormatError::ensure(*next_bit as usize <= self.bits.len(), "a tree lacks bits")?;
        let (_, ones_before) = self.bits.rank(start);
        let ones = self.bits.rank(*next_bit).1 - ones_before;
        self.nodes.push(Node { start, ones_before, split: 0, children: [Child::Leaf(0); 2] });
        let left = self.read_node(shape, next_bit, len - ones)?;
        let split = self.leaves.len();
        let children = [left, self.read_node(shape, next_bit, ones)?];
        self.nodes[usize::from(number)] = Node { start, ones_before, split, children };
        Ok(Child::Inner(number))
    }

    /// Returns the byte at `position`, and how often it occurs before there.
    #[inline]
    pub(super) fn get(&self, position: u32) -> (u8, u32) {
        self.descend(position, |_, bit| bit)
    }

    /// Returns how often `byte` occurs before `position`, which may be the end.
    pub(super) fn count_before(&self, byte: u8, position: u32) -> u32 {
        let leaf = self.leaves.iter().position(|leaf| *leaf == byte);
        leaf.map_or(0, |leaf| self.descend(position, |node, _| leaf >= node.split).1)
    }

    /// Follows `position` down to a leaf. `goes_right` receives each node, and its bit at that position.
    #[inline]
    fn descend(&self, mut position: u32, goes_right: impl Fn(&Node, bool) -> bool) -> (u8, u32) {
        let mut child = self.root;
        loop {
            let node = match child {
                Child::Leaf(byte) => return (byte, position),
                Child::Inner(node) => &self.nodes[usize::from(node)],
            };
            let (bit, ones) = self.bits.rank(node.start + position);
            let (is_right, ones) = (goes_right(node, bit), ones - node.ones_before);
            position = if is_right { ones } else { position - ones };
            child = node.children[usize::from(is_right)];
        }
    }

    pub(super) fn weight(&self) -> usize {
        self.bits.weight() + size_of_val(&self.nodes[..]) + self.leaves.len()
    }
}
