//! Passes HTTP/2 frames on to HAProxy, and marks the header blocks that it has no room for.
//!
//! HAProxy aborts if it has decoded a block that it then cannot hand to its stream. But it drops a
//! block at the first invalid header, fails that one stream, and keeps its table of headers in step.

use std::io;

use super::hpack::{self, Meter};

const HEAD: usize = 9;
const LARGEST_FRAME: usize = 16_384;
/// What a client sends before its first frame.
const PREFACE: usize = 24;
const HEADERS: u8 = 1;
const CONTINUATION: u8 = 9;
const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;
const PADDED: u8 = 8;
const PRIORITY: u8 = 0x20;
/// A header whose name is in upper case, which HTTP/2 forbids.
const MARK: [u8; 4] = [0, 1, b'X', 0];
/// For the start line and for what else HAProxy stores with a block.
const MARGIN: usize = 256;

/// One direction of a connection.
pub(super) struct Frames {
    room: usize,
    /// The bytes that may pass before the next frame starts.
    passing: usize,
    /// The start of a frame, which is kept until it is whole if it has headers.
    frame: Vec<u8>,
    block: Option<Block>,
    meter: Meter,
}

struct Block {
    stream: [u8; 4],
    end_stream: u8,
    bytes: Vec<u8>,
}

impl Frames {
    pub(super) fn of_server(room: usize) -> Self {
        Self {
            room,
            passing: 0,
            frame: Vec::new(),
            block: None,
            meter: Meter::default(),
        }
    }

    pub(super) fn of_client(room: usize) -> Self {
        Self {
            passing: PREFACE,
            ..Self::of_server(room)
        }
    }

    /// Takes the next bytes of the connection, and adds to `output` what may go on.
    pub(super) fn pass(&mut self, mut input: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
        while !input.is_empty() {
            let (wanted, place) = match self.passing {
                0 => (self.frame_length() - self.frame.len(), &mut self.frame),
                passing => (passing, &mut *output),
            };
            let (taken, rest) = input.split_at(wanted.min(input.len()));
            place.extend_from_slice(taken);
            input = rest;
            if self.passing > 0 {
                self.passing -= taken.len();
            } else if self.frame.len() >= HEAD {
                let broken = || io::Error::other("a header block is malformed, or far too large");
                self.advance(output).ok_or_else(broken)?;
            }
        }
        Ok(())
    }

    /// With its head, as far as that is known.
    fn frame_length(&self) -> usize {
        match self.frame[..] {
            [a, b, c, ..] if self.frame.len() >= HEAD => {
                HEAD + u32::from_be_bytes([0, a, b, c]) as usize
            }
            _ => HEAD,
        }
    }

    fn advance(&mut self, output: &mut Vec<u8>) -> Option<()> {
        let (length, kind) = (self.frame_length(), self.frame[3]);
        let held = self.block.as_ref().map(|it| it.bytes.len());
        match (kind, held) {
            (HEADERS, None) | (CONTINUATION, Some(_)) => {}
            (CONTINUATION, None) | (_, Some(_)) => return None,
            (_, None) => {
                self.passing = length - HEAD;
                output.append(&mut self.frame);
                return Some(());
            }
        }
        if length + held.unwrap_or(0) > 2 * self.room {
            return None;
        }
        if self.frame.len() < length {
            return Some(());
        }
        let frame = std::mem::take(&mut self.frame);
        let (flags, stream) = (frame[4], *frame[5..].first_chunk()?);
        let mut block = self.block.take().unwrap_or(Block {
            stream,
            end_stream: flags & END_STREAM,
            bytes: Vec::new(),
        });
        let layout = if kind == HEADERS { flags } else { 0 };
        let fragment = fragment(layout, &frame[HEAD..]).filter(|_| stream == block.stream)?;
        block.bytes.extend_from_slice(fragment);
        if flags & END_HEADERS == 0 {
            self.block = Some(block);
            return Some(());
        }
        if self.meter.measure(&block.bytes)? + MARGIN > self.room {
            let start = hpack::first_header(&block.bytes);
            block.bytes.splice(start..start, MARK);
        }
        block.write(output);
        Some(())
    }
}

/// A frame's part of a block, without padding and priority.
fn fragment(flags: u8, mut payload: &[u8]) -> Option<&[u8]> {
    let padding = match flags & PADDED {
        0 => 0,
        _ => usize::from(*payload.split_off_first()?),
    };
    let start = if flags & PRIORITY == 0 { 0 } else { 5 };
    payload.get(start..payload.len().checked_sub(padding)?)
}

impl Block {
    fn write(&self, output: &mut Vec<u8>) {
        let (mut kind, mut flags, mut rest) = (HEADERS, self.end_stream, &self.bytes[..]);
        while kind == HEADERS || !rest.is_empty() {
            let payload;
            (payload, rest) = rest.split_at(rest.len().min(LARGEST_FRAME));
            flags |= if rest.is_empty() { END_HEADERS } else { 0 };
            output.extend_from_slice(&(payload.len() as u32).to_be_bytes()[1..]);
            output.extend([kind, flags].into_iter().chain(self.stream));
            output.extend_from_slice(payload);
            (kind, flags) = (CONTINUATION, 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn frame(kind: u8, flags: u8, payload: &[u8]) -> Vec<u8> {
        let length = (payload.len() as u32).to_be_bytes();
        [&length[1..], &[kind, flags, 0, 0, 0, 1], payload].concat()
    }

    fn passed(input: &[u8], step: usize) -> io::Result<Vec<u8>> {
        let (mut frames, mut output) = (Frames::of_server(1000), Vec::new());
        (input.chunks(step)).try_for_each(|it| frames.pass(it, &mut output))?;
        Ok(output)
    }

    proptest! {
        #[test]
        fn only_a_large_block_is_marked_however_the_bytes_arrive(step in 1..200_usize) {
            let entry = [&[0x40, 1, b'x', 100][..], &[b'a'; 100]].concat();
            let same = [frame(4, 0, &[]), frame(HEADERS, END_HEADERS, &entry), frame(0, 0, &[1; 50])].concat();
            let padded = frame(HEADERS, END_STREAM | PADDED | PRIORITY, &[2, 0, 0, 0, 0, 9, 0x20, 0xbe, 0, 0]);
            let input = [same.clone(), padded, frame(CONTINUATION, END_HEADERS, &[0xbe; 7])].concat();
            let marked = [&[0x20][..], &MARK, &[0xbe; 8]].concat();
            let expected = [same, frame(HEADERS, END_STREAM | END_HEADERS, &marked)].concat();
            prop_assert_eq!(passed(&input, step)?, expected);
        }
    }

    #[test]
    fn what_cannot_be_measured_ends_the_connection() {
        let open = frame(HEADERS, 0, &[0x88]);
        for input in [
            frame(CONTINUATION, END_HEADERS, &[0x88]),
            frame(HEADERS, END_HEADERS, &[0xbe]),
            frame(HEADERS, END_HEADERS | PADDED, &[9, 0x88]),
            [open.clone(), frame(0, 0, &[])].concat(),
            [open, frame(CONTINUATION, 0, &[0x88; 100]).repeat(20)].concat(),
        ] {
            assert!(passed(&input, 64).is_err(), "{input:?}");
        }
    }
}
