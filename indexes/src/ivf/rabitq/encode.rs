//! Writes the RaBitQ codes of a page.

use multiversion::multiversion;

use super::rotation::{padded, rotated};
use crate::Metric;
use crate::codec::Encoder;
use crate::ivf::cluster::Point;
use crate::ivf::distance::{dot, scale_for, unit_scale};

pub(in crate::ivf) const MAX_BITS: u32 = 8;

/// For each number of bits, the step that rounds a normal distribution with the least error, in standard deviations
/// (Max, 1960). A rotated vector's components have nearly that distribution.
const STEPS: [f32; MAX_BITS as usize] =
    [1.596, 0.9957, 0.586, 0.3352, 0.1881, 0.1041, 0.0569, 0.0308];

/// Appends the codes of `points`, which must not be empty, with `bits` bits for each dimension.
pub(in crate::ivf) fn encode(points: &[Point<'_>], metric: Metric, bits: u32, out: &mut Encoder) {
    let scale = |vector: &[f32]| scale_for(metric, vector).unwrap_or(1.0);
    let scaled = || points.iter().map(|(_, vector)| (*vector, scale(vector)));
    let mut centre = vec![0.0; points[0].1.len()];
    for (vector, scale) in scaled() {
        let share = scale / points.len() as f32;
        centre.iter_mut().zip(vector).for_each(|(sum, value)| *sum += value * share);
    }

    let mut factors = [const { Vec::new() }; 3];
    let mut planes = Vec::with_capacity(points.len() * bits as usize * padded(centre.len()) / 8);
    let mut tangent = 0f32;
    for (vector, scale) in scaled() {
        let mut residual = Vec::from_iter(vector.iter().zip(&centre).map(|(a, b)| a * scale - b));
        let unit = unit_scale(&residual).unwrap_or(0.0);
        residual.iter_mut().for_each(|component| *component *= unit);
        let fit = round(&rotated(&residual), bits, &mut planes);
        let row = match unit {
            0.0 => [0.0; 3],
            _ => [1.0, fit.signs.recip(), fit.code.recip()].map(|factor| factor / unit),
        };
        factors.iter_mut().zip(row).for_each(|(all, factor)| all.push(factor));
        if unit > 0.0 {
            tangent = tangent.max((fit.squares / (fit.code * fit.code) - 1.0).abs().sqrt());
        }
    }
    out.number(bits).floats(&[tangent]).floats(&rotated(&centre));
    out.floats(&factors.concat()).bytes(&planes);
}

/// How well a code fits its direction. The components of a code count as odd numbers around zero.
struct Fit {
    /// The product of the direction with its signs.
    signs: f32,
    /// Its product with the code.
    code: f32,
    /// The code's squared length.
    squares: f32,
}

/// Rounds `direction`, which has length 1, and appends the planes of its code.
#[multiversion(targets("x86_64+avx2"))]
fn round(direction: &[f32], bits: u32, planes: &mut Vec<u8>) -> Fit {
    let top = ((1 << bits) - 1) as f32;
    let per_step = (direction.len() as f32).sqrt() / STEPS[bits as usize - 1];
    let level =
        |component: &f32| ((component * per_step).floor() + (top + 1.0) / 2.0).clamp(0.0, top);
    let levels = Vec::from_iter(direction.iter().map(level));
    let bytes = Vec::from_iter(levels.iter().map(|level| *level as u8));
    for bit in (0..bits).rev() {
        // The multiplication gathers the lowest bit of each byte into the highest byte.
        let gather = |eight: &[u8; 8]| {
            let lowest = (u64::from_le_bytes(*eight) >> bit) & 0x0101_0101_0101_0101;
            (lowest.wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8
        };
        planes.extend(bytes.as_chunks::<8>().0.iter().map(gather));
    }
    let code = Vec::from_iter(levels.iter().map(|level| 2.0 * level - top));
    let signs = Vec::from_iter(code.iter().map(|component| component.signum()));
    Fit { signs: dot(direction, &signs), code: dot(direction, &code), squares: dot(&code, &code) }
}
