//! Scans text eight bytes at a time. The fields of an event are too short for `memchr` to pay.
//!
//! Each test sets the high bit of the first byte that passes. Later bits may be wrong.

const ONES: u64 = u64::MAX / 255;

const fn each(byte: u8) -> u64 {
    ONES * byte as u64
}

fn below(word: u64, limit: u8) -> u64 {
    word.wrapping_sub(each(limit)) & !word
}

/// Where `test` first passes, unless that is among the last bytes, which fill no word.
#[inline(always)]
fn find(bytes: &[u8], test: impl Fn(u64) -> u64) -> Option<usize> {
    bytes.as_chunks().0.iter().enumerate().find_map(|(i, &chunk)| {
        let found = test(u64::from_le_bytes(chunk)) & each(0x80);
        (found != 0).then(|| i * 8 + found.trailing_zeros() as usize / 8)
    })
}

/// How many bytes come before a quote, a backslash or a control character.
#[inline(always)]
pub(super) fn unescaped_length(bytes: &[u8]) -> Option<usize> {
    find(bytes, |word| {
        below(word ^ each(b'"'), 1) | below(word ^ each(b'\\'), 1) | below(word, b' ')
    })
}

/// How many digits come before something else.
#[inline(always)]
pub(super) fn digits_length(bytes: &[u8]) -> Option<usize> {
    find(bytes, |word| {
        let values = word ^ each(b'0');
        values | values.wrapping_add(each(0x80 - 10))
    })
}

/// The number that the first `length` bytes spell, which are 1 to 19 digits.
#[inline(always)]
pub(super) fn number(bytes: &[u8], length: usize) -> Option<u64> {
    let (mut at, mut width, mut number) = (0, (length - 1) % 8 + 1, 0);
    while at < length {
        let word = u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?);
        // Neighbouring digits join into pairs, then fours, then all eight.
        let digits = (word & each(0x0f)) << (8 * (8 - width));
        let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
        let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
        number = number * 100_000_000 + (fours & 0xffff) * 10_000 + (fours >> 32);
        (at, width) = (at + width, 8);
    }
    Some(number)
}

#[cfg(test)]
mod tests {
    #[test]
    fn numbers_of_every_length() {
        for digits in ["9999999999999999999", "1023456789876543201"] {
            for length in 1..=19 {
                let text = format!("{},9999999", &digits[..length]);
                assert_eq!(super::number(text.as_bytes(), length), digits[..length].parse().ok());
            }
        }
    }

    #[test]
    fn agree_with_a_scan_of_single_bytes() {
        for (first, second, at) in (0..1 << 19).map(|n: usize| (n as u8, (n >> 8) as u8, n >> 16)) {
            let mut bytes = [b'7'; 16];
            (bytes[at], bytes[at + 1]) = (first, second);
            let special = |&byte: &u8| byte < b' ' || byte == b'"' || byte == b'\\';
            assert_eq!(super::unescaped_length(&bytes), bytes.iter().position(special));
            let other = |byte: &u8| !byte.is_ascii_digit();
            assert_eq!(super::digits_length(&bytes), bytes.iter().position(other));
        }
    }
}
