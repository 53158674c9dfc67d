//! Parses well-known binary (WKB). The `wkb` crate is used only for writing, because its reader
//! panics on some damaged values.

use geo::Coord;

use super::{MAX_DEPTH, Parts};

type Result<T> = std::result::Result<T, &'static str>;

/// Flags in PostGIS's type code. ISO instead adds 1000 to the code for Z, and 2000 for M.
const HAS_Z: u32 = 1 << 31;
const HAS_M: u32 = 1 << 30;
const HAS_SRID: u32 = 1 << 29;

struct Reader<'a, 'b> {
    bytes: &'a mut &'b [u8],
    is_little_endian: bool,
    /// The number of values in each coordinate after x and y.
    extras: u32,
}

/// Parses the geometry at the start of `bytes`, and adds it to `parts`.
pub(super) fn read(bytes: &mut &[u8], parts: &mut Parts, depth: usize) -> Result<()> {
    let is_little_endian = match bytes.split_off_first() {
        Some(order @ (0 | 1)) => *order == 1,
        _ => return Err("its byte order mark is not 0 or 1"),
    };
    let mut reader = Reader { bytes, is_little_endian, extras: 0 };
    let header = reader.number()?;
    let code = header & !(HAS_Z | HAS_M | HAS_SRID);
    reader.extras = (header & (HAS_Z | HAS_M)).count_ones() + (code / 1000).count_ones();
    if header & HAS_SRID != 0 {
        reader.number()?;
    }
    match (code / 1000, code % 1000) {
        (..4, 1) => parts.point(reader.coord()?),
        (..4, 2) => parts.line(reader.line()?),
        (..4, 3) => {
            parts.polygon((0..reader.number()?).map(|_| reader.line()).collect::<Result<_>>()?)
        }
        (..4, kind @ 4..=7) if depth < MAX_DEPTH => {
            parts.is_collection |= kind == 7;
            (0..reader.number()?).try_for_each(|_| read(reader.bytes, parts, depth + 1))?
        }
        (..4, 4..=7) => return Err("it is nested too deeply"),
        _ => return Err("it is not made of points, lines and polygons"),
    }
    Ok(())
}

impl Reader<'_, '_> {
    /// Consumes `N` bytes, and returns them in little-endian order.
    fn take<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (first, rest) = self.bytes.split_first_chunk::<N>().ok_or("it is truncated")?;
        let mut taken = *first;
        *self.bytes = rest;
        if !self.is_little_endian {
            taken.reverse();
        }
        Ok(taken)
    }

    fn number(&mut self) -> Result<u32> {
        self.take().map(u32::from_le_bytes)
    }

    fn coord(&mut self) -> Result<Coord> {
        let (x, y) = (f64::from_le_bytes(self.take()?), f64::from_le_bytes(self.take()?));
        (0..self.extras).try_for_each(|_| self.take::<8>().map(drop))?;
        Ok(Coord { x, y })
    }

    fn line(&mut self) -> Result<Vec<Coord>> {
        (0..self.number()?).map(|_| self.coord()).collect()
    }
}
