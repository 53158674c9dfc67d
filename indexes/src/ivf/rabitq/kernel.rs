//! Sums table entries for a block of rows at once, with the CPU's byte shuffle as the look-up.

/// The number of rows in a block.
pub(super) const BLOCK_ROWS: usize = 64;

/// One byte of each row's code.
pub(super) type Column = [u8; BLOCK_ROWS];

/// The entries for the low half of a byte, and for its high half.
pub(super) type TablePair = [[u8; 16]; 2];

/// The maximum number of columns whose entries still add up within 16 bits.
const MAX_COLUMNS: usize = 128;

type Kernel = fn(&[Column], &[TablePair]) -> Option<[u16; BLOCK_ROWS]>;

/// The fastest first. Each returns `None` on a CPU that lacks its instructions.
const KERNELS: &[Kernel] = &[
    #[cfg(target_arch = "x86_64")]
    x86::avx512,
    #[cfg(target_arch = "x86_64")]
    x86::avx2,
    #[cfg(target_arch = "aarch64")]
    arm::neon,
];

/// Returns, for each row, the sum of the entries that its bytes select in their columns' tables.
#[inline]
pub(super) fn sums(columns: &[Column], tables: &[TablePair]) -> [u32; BLOCK_ROWS] {
    let mut sums = [0; BLOCK_ROWS];
    for (columns, tables) in columns.chunks(MAX_COLUMNS).zip(tables.chunks(MAX_COLUMNS)) {
        let fast = KERNELS.iter().find_map(|kernel| kernel(columns, tables));
        let part = fast.unwrap_or_else(|| scalar(columns, tables));
        sums.iter_mut().zip(&part).for_each(|(sum, part)| *sum += u32::from(*part));
    }
    sums
}

fn scalar(columns: &[Column], tables: &[TablePair]) -> [u16; BLOCK_ROWS] {
    let mut sums = [0; BLOCK_ROWS];
    for (column, [low, high]) in columns.iter().zip(tables) {
        for (sum, byte) in sums.iter_mut().zip(column) {
            *sum +=
                u16::from(low[usize::from(byte & 15)]) + u16::from(high[usize::from(byte >> 4)]);
        }
    }
    sums
}

#[cfg(target_arch = "x86_64")]
#[expect(unsafe_code, reason = "with AVX2, the look-ups are 15 times as fast as scalar ones")]
mod x86 {
    use std::arch::x86_64::*;
    use std::mem::transmute;

    use super::{BLOCK_ROWS, Column, TablePair};

    /// A 16-bit lane holds an even row's entry and the next row's. One accumulator sums the whole lanes, and
    /// another their high bytes. Subtracting the second from the first separates the two rows without unpacking.
    macro_rules! kernel {
        ($name:ident, $feature:tt, $register:ty, $registers:literal:
         $broadcast:ident, $and:ident, $shift:ident, $shuffle:ident, $add:ident) => {
            pub(super) fn $name(
                columns: &[Column],
                tables: &[TablePair],
            ) -> Option<[u16; BLOCK_ROWS]> {
                #[target_feature(enable = $feature)]
                fn run(columns: &[Column], tables: &[TablePair]) -> [u16; BLOCK_ROWS] {
                    type Registers = [$register; $registers];
                    type Lanes = [u16; BLOCK_ROWS / 2];
                    // SAFETY: here and below, both types are plain integers of one size, and any bits are valid.
                    let load = |bytes: &Column| unsafe { transmute::<Column, Registers>(*bytes) };
                    let half = load(&[15; BLOCK_ROWS])[0];
                    let [mut whole, mut odd] = [load(&[0; BLOCK_ROWS]); 2];
                    for (column, pair) in columns.iter().zip(tables) {
                        let [low, high] = unsafe { transmute::<TablePair, [__m128i; 2]>(*pair) };
                        let (low, high) = ($broadcast(low), $broadcast(high));
                        for (index, bytes) in load(column).into_iter().enumerate() {
                            let low = $shuffle(low, $and(bytes, half));
                            let high = $shuffle(high, $and($shift::<4>(bytes), half));
                            whole[index] = $add(whole[index], $add(low, high));
                            odd[index] =
                                $add(odd[index], $add($shift::<8>(low), $shift::<8>(high)));
                        }
                    }
                    let [whole, odd] =
                        unsafe { transmute::<[Registers; 2], [Lanes; 2]>([whole, odd]) };
                    let mut sums = [0; BLOCK_ROWS];
                    for (lane, pair) in sums.as_chunks_mut::<2>().0.iter_mut().enumerate() {
                        *pair = [whole[lane].wrapping_sub(odd[lane] << 8), odd[lane]];
                    }
                    sums
                }
                // SAFETY: the CPU has the one feature that `run` needs.
                is_x86_feature_detected!($feature).then(|| unsafe { run(columns, tables) })
            }
        };
    }

    kernel!(avx2, "avx2", __m256i, 2:
        _mm256_broadcastsi128_si256, _mm256_and_si256, _mm256_srli_epi16, _mm256_shuffle_epi8, _mm256_add_epi16);
    kernel!(avx512, "avx512bw", __m512i, 1:
        _mm512_broadcast_i32x4, _mm512_and_si512, _mm512_srli_epi16, _mm512_shuffle_epi8, _mm512_add_epi16);
}

#[cfg(target_arch = "aarch64")]
#[expect(unsafe_code, reason = "one instruction does 16 look-ups")]
mod arm {
    use std::arch::aarch64::*;
    use std::arch::is_aarch64_feature_detected;
    use std::mem::transmute;

    use super::{BLOCK_ROWS, Column, TablePair};

    pub(super) fn neon(columns: &[Column], tables: &[TablePair]) -> Option<[u16; BLOCK_ROWS]> {
        #[target_feature(enable = "neon")]
        fn run(columns: &[Column], tables: &[TablePair]) -> [u16; BLOCK_ROWS] {
            let mut sums = [[vdupq_n_u16(0); 2]; BLOCK_ROWS / 16];
            for (column, pair) in columns.iter().zip(tables) {
                // SAFETY: here and below, both types are plain integers of one size, and any bits are valid.
                let [low, high] = unsafe { transmute::<TablePair, [uint8x16_t; 2]>(*pair) };
                let column = unsafe { transmute::<Column, [uint8x16_t; BLOCK_ROWS / 16]>(*column) };
                for ([first, second], bytes) in sums.iter_mut().zip(column) {
                    let low = vqtbl1q_u8(low, vandq_u8(bytes, vdupq_n_u8(15)));
                    let high = vqtbl1q_u8(high, vshrq_n_u8::<4>(bytes));
                    *first = vaddq_u16(*first, vaddl_u8(vget_low_u8(low), vget_low_u8(high)));
                    *second = vaddq_u16(*second, vaddl_high_u8(low, high));
                }
            }
            unsafe { transmute::<[[uint16x8_t; 2]; BLOCK_ROWS / 16], [u16; BLOCK_ROWS]>(sums) }
        }
        // SAFETY: the CPU has the one feature that `run` needs.
        is_aarch64_feature_detected!("neon").then(|| unsafe { run(columns, tables) })
    }
}

#[cfg(test)]
mod tests {
    use std::array::from_fn;

    use super::*;

    #[test]
    fn each_kernel_of_this_cpu_equals_the_scalar_one() {
        let mut random = fastrand::Rng::with_seed(1);
        for (count, least) in [(0, 0), (1, 0), (37, 0), (MAX_COLUMNS, 0), (MAX_COLUMNS, 254)] {
            let columns = Vec::from_iter((0..count).map(|_| from_fn(|_| random.u8(..))));
            let tables =
                Vec::from_iter((0..count).map(|_| from_fn(|_| from_fn(|_| random.u8(least..)))));
            for sums in KERNELS.iter().filter_map(|kernel| kernel(&columns, &tables)) {
                assert_eq!(sums, scalar(&columns, &tables));
            }
        }
        assert_eq!(sums(&[[7; BLOCK_ROWS]; 300], &[[[255; 16]; 2]; 300]), [300 * 510; BLOCK_ROWS]);
    }
}
