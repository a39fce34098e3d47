//! Unpacks gzip, xz, zstd and bzip2. Each may be several streams joined, as parallel packers write them.

use std::fs::File;
use std::io::{self, BufRead, Read, Seek, SeekFrom, Write};
use std::ops::ControlFlow;

use pvepipe_record::{Compression, Failure};
use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{FrameDecoder, StreamingDecoder};

use crate::failure::failed;
use crate::file::{BUFFER_BYTES, unwritable};

/// Twice what `xz -9` needs.
const XZ_MEMORY_KIB: u32 = 130 << 10;

pub(crate) enum CopyError {
    Read(io::Error),
    Write(io::Error),
}

/// Takes one unpacked stream, and says whether it wants the next.
type Consumer<'a> = &'a mut dyn FnMut(&mut dyn Read) -> Result<ControlFlow<()>, CopyError>;

pub(crate) fn unpack(compression: Compression, packed: impl BufRead, target: &mut File) -> Result<(), Failure> {
    each_stream(compression, packed, &mut |stream| copy_sparsely(stream, target).map(ControlFlow::Continue))
}

/// Unpacks no more than the first `length` bytes.
pub(crate) fn head(compression: Compression, packed: impl BufRead, length: u64) -> Result<Vec<u8>, Failure> {
    let mut head = Vec::new();
    each_stream(compression, packed, &mut |stream| {
        stream.take(length - head.len() as u64).read_to_end(&mut head).map_err(CopyError::Read)?;
        Ok(if head.len() as u64 == length { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;
    Ok(head)
}

fn each_stream(compression: Compression, packed: impl BufRead, consume: Consumer) -> Result<(), Failure> {
    let copied = match compression {
        Compression::Gzip => consume(&mut flate2::bufread::MultiGzDecoder::new(packed)).map(drop),
        Compression::Xz => consume(&mut lzma_rust2::XzReader::new_mem_limit(packed, true, XZ_MEMORY_KIB)).map(drop),
        Compression::Zstd => each_zstd_frame(packed, consume),
        Compression::Bzip2 => consume(&mut bzip2::bufread::MultiBzDecoder::new(packed)).map(drop),
    };
    copied.map_err(|error| match error {
        CopyError::Read(error) => {
            failed(format!("cannot unpack it: {error}")).hint("it may be damaged or cut short: get it again")
        }
        CopyError::Write(error) => unwritable(error),
    })
}

fn each_zstd_frame(mut packed: impl BufRead, consume: Consumer) -> Result<(), CopyError> {
    let damaged = |cause: &str| CopyError::Read(io::Error::other(cause.to_owned()));
    let mut decoder = FrameDecoder::new();
    while !packed.fill_buf().map_err(CopyError::Read)?.is_empty() {
        match StreamingDecoder::new_with_decoder(&mut packed, &mut decoder).map(|mut frame| consume(&mut frame)) {
            Ok(consumed) => {
                if consumed?.is_break() {
                    break;
                }
                if decoder.get_checksum_from_data().is_some_and(|sum| Some(sum) != decoder.get_calculated_checksum()) {
                    return Err(damaged("a frame does not match its own checksum"));
                }
            }
            Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame { length, .. })) => {
                let skipped = io::copy(&mut packed.by_ref().take(length.into()), &mut io::sink());
                if skipped.map_err(CopyError::Read)? < length.into() {
                    return Err(damaged("it ends inside a frame"));
                }
            }
            Err(error) => return Err(damaged(&error.to_string())),
        }
    }
    Ok(())
}

/// Appends to `target`, leaving holes for zeros: a raw image is mostly those.
pub(crate) fn copy_sparsely(mut source: impl Read, target: &mut File) -> Result<(), CopyError> {
    let zeros = vec![0; BUFFER_BYTES];
    let mut chunk = Vec::with_capacity(BUFFER_BYTES);
    loop {
        chunk.clear();
        let written =
            match source.by_ref().take(BUFFER_BYTES as u64).read_to_end(&mut chunk).map_err(CopyError::Read)? {
                0 => return target.stream_position().and_then(|end| target.set_len(end)).map_err(CopyError::Write),
                length if chunk == zeros => target.seek(SeekFrom::Current(length as i64)).map(drop),
                _ => target.write_all(&chunk),
            };
        written.map_err(CopyError::Write)?;
    }
}
