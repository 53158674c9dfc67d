//! The binary form of `numeric`: digits in base 10,000, with the weight of the first.

use std::fmt::Write;

use crate::fields::Fields;

const NEGATIVE: i16 = 0x4000;

/// Appends a number that is written as digits, with an optional sign and point.
pub(crate) fn write_binary(text: &str, out: &mut Vec<u8>) {
    let digits = text.trim_start_matches('-');
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let (before, after) = (whole.len().next_multiple_of(4), fraction.len().next_multiple_of(4));
    let padded = format!("{whole:0>before$}{fraction:0<after$}");
    let group =
        |digits: &[u8]| digits.iter().fold(0, |sum, digit| sum * 10 + i16::from(digit & 15));
    let mut groups = Vec::from_iter(padded.as_bytes().chunks(4).map(group));
    let zeros = groups.iter().take_while(|group| **group == 0).count();
    groups.drain(..zeros);
    while groups.pop_if(|group| *group == 0).is_some() {}
    let weight = if groups.is_empty() { 0 } else { (before / 4) as i16 - 1 - zeros as i16 };
    let sign = if text.starts_with('-') { NEGATIVE } else { 0 };
    let header = [groups.len() as i16, weight, sign, fraction.len() as i16];
    out.extend(header.iter().chain(&groups).flat_map(|number| number.to_be_bytes()));
}

/// Returns a binary number as digits. Returns `None` if it is malformed, NaN or infinite.
pub(crate) fn read_binary(bytes: &[u8]) -> Option<String> {
    let mut fields = Fields::new(bytes);
    let [count, weight, sign, scale] = [(); 4].map(|()| fields.int16().ok());
    let groups =
        (0..count?).map(|_| fields.int16().ok().filter(|group| (0..10_000).contains(group)));
    let groups = groups.collect::<Option<Vec<i16>>>().filter(|_| fields.remaining() == 0)?;
    let (weight, scale) = (i32::from(weight?), usize::try_from(scale?).ok()?);
    // These bounds limit the length of the text. A decimal has at most 76 digits.
    (weight < 100 && scale < 400 && matches!(sign?, 0 | NEGATIVE)).then_some(())?;
    let digits = |weights: &mut dyn Iterator<Item = i32>| {
        weights.fold(String::new(), |mut text, at| {
            let group = usize::try_from(weight - at).ok().and_then(|position| groups.get(position));
            let _ = write!(text, "{:04}", group.unwrap_or(&0));
            text
        })
    };
    let whole = digits(&mut (0..=weight).rev());
    let fraction = digits(&mut (1..=scale.div_ceil(4) as i32).map(|place| -place));
    let (sign, point) =
        (if sign? == NEGATIVE { "-" } else { "" }, if scale > 0 { "." } else { "" });
    Some(format!("{sign}{:0>1}{point}{}", whole.trim_start_matches('0'), &fraction[..scale]))
}
