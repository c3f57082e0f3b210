//! Measures the header blocks of one direction of an HTTP/2 connection (RFC 7541). It keeps no header.

use std::collections::VecDeque;

use httlib_huffman::DecoderSpeed;

/// The lengths of a name and of its value.
type Lengths = (usize, usize);

const STATIC_ENTRIES: usize = 61;
/// No entry of the static table has a longer name or value.
const LONGEST_STATIC: Lengths = (27, 13);
/// HAProxy's dynamic table has 4,096 bytes, and each entry takes at least 32.
const DYNAMIC_ENTRIES: usize = 128;
/// What HAProxy stores with each header.
const OVERHEAD: usize = 8;

#[derive(Default)]
pub(super) struct Meter {
    /// The newest first. An eviction changes no index, so none needs to be followed.
    dynamic: VecDeque<Lengths>,
    text: Vec<u8>,
}

impl Meter {
    /// No fewer bytes than HAProxy needs for a block's headers, or none if the block is not valid.
    pub(super) fn measure(&mut self, mut block: &[u8]) -> Option<usize> {
        let (block, mut size) = (&mut block, 0);
        while let Some(first) = block.first() {
            let (name, value) = match first {
                0x80.. => self.entry(integer(block, 7)?)?,
                0x40.. => {
                    let lengths = self.literal(block, 6)?;
                    self.dynamic.truncate(DYNAMIC_ENTRIES - 1);
                    self.dynamic.push_front(lengths);
                    lengths
                }
                0x20.. => {
                    integer(block, 5)?;
                    continue;
                }
                _ => self.literal(block, 4)?,
            };
            size += name + value + OVERHEAD;
        }
        Some(size)
    }

    fn entry(&self, index: usize) -> Option<Lengths> {
        match index.checked_sub(STATIC_ENTRIES + 1) {
            Some(position) => self.dynamic.get(position).copied(),
            None => Some(LONGEST_STATIC),
        }
    }

    fn literal(&mut self, block: &mut &[u8], bits: u8) -> Option<Lengths> {
        let name = match integer(block, bits)? {
            0 => self.string(block)?,
            index => self.entry(index)?.0,
        };
        Some((name, self.string(block)?))
    }

    fn string(&mut self, block: &mut &[u8]) -> Option<usize> {
        let is_huffman = block.first()? & 0x80 != 0;
        let length = integer(block, 7)?;
        let bytes = block.split_off(..length)?;
        if !is_huffman {
            return Some(length);
        }
        self.text.clear();
        httlib_huffman::decode(bytes, &mut self.text, DecoderSpeed::FiveBits).ok()?;
        Some(self.text.len())
    }
}

/// Where a block's first header starts, which is after any change of the table's size.
pub(super) fn first_header(block: &[u8]) -> usize {
    let mut rest = block;
    while matches!(rest.first(), Some(0x20..0x40)) && integer(&mut rest, 5).is_some() {}
    block.len() - rest.len()
}

/// Takes a number that starts in the last `bits` of a byte.
fn integer(block: &mut &[u8], bits: u8) -> Option<usize> {
    let most = (1 << bits) - 1;
    let mut number = usize::from(*block.split_off_first()?) & most;
    if number < most {
        return Some(number);
    }
    for shift in [0, 7, 14, 21] {
        let byte = block.split_off_first()?;
        number += usize::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Some(number);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_header_counts_whole_however_short_its_code() {
        let mut value = Vec::new();
        httlib_huffman::encode(&[b'a'; 100], &mut value).unwrap();
        let indexed = [&[0x40, 1, b'x', 0x80 | value.len() as u8], &value[..]].concat();
        let mut meter = Meter::default();
        assert_eq!(meter.measure(&indexed), Some(109));
        assert_eq!(meter.measure(&[0x3f, 0xe1, 0x1f, 0xbe, 0xbe]), Some(218));
        // A newer entry of the same name moves it down.
        assert_eq!(meter.measure(&[0x7e, 0, 0xbf]), Some(9 + 109));
        assert_eq!(meter.measure(&[0xc0]), None);
        assert_eq!(first_header(&[0x20, 0x3f, 0xe1, 0x1f, 0x88]), 4);
    }

    proptest! {
        #[test]
        fn a_literal_header_is_measured_exactly(value in prop::collection::vec(any::<u8>(), 0..30)) {
            let mut code = Vec::new();
            httlib_huffman::encode(&value, &mut code).unwrap();
            let block = [&[0, 1, b'x', 0x80 | code.len() as u8], &code[..]].concat();
            prop_assert_eq!(Meter::default().measure(&block), Some(9 + value.len()));
        }

        #[test]
        fn any_bytes_are_bounded(block in prop::collection::vec(any::<u8>(), 0..200)) {
            prop_assert!(first_header(&block) <= block.len());
            prop_assert!(Meter::default().measure(&block).is_none_or(|it| it < 100_000));
        }
    }
}
