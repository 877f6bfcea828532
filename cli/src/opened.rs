//! Reads the start of a file first, so that a large one of the wrong kind is refused at once.

use std::io::{self, ErrorKind, Read};
use std::path::Path;

use hloprof_profile::{TraceKind, unpacking};

use crate::Error;
use crate::files::{TRUNCATED, about, cannot_read, is_standard_stream, open};

pub(crate) struct Opened<'p> {
    path: &'p Path,
    /// Unpacked, if the file is packed with gzip or xz.
    pub head: Vec<u8>,
    pub is_packed: bool,
    rest: Box<dyn Read>,
}

impl<'p> Opened<'p> {
    pub fn new(path: &'p Path) -> Result<Self, Error> {
        let head_of = |reader: &mut dyn Read| {
            let mut head = Vec::new();
            let read = reader.take(TraceKind::HEAD_BYTES as u64).read_to_end(&mut head);
            read.map(|_| head).map_err(|error| unreadable(path, error))
        };
        let mut file = open(path).map_err(|error| cannot_read(path, error))?;
        let raw = head_of(&mut file)?;
        let mut rest = unpacking(&raw, Box::new(io::Cursor::new(raw.clone()).chain(file)));
        let head = head_of(&mut rest)?;
        Ok(Self { path, is_packed: head != raw, head, rest })
    }

    /// Of a file on disk, as it lies there.
    pub fn size(&self) -> Option<u64> {
        let found =
            self.path.metadata().ok().filter(|found| found.is_file() && !is_standard_stream(self.path));
        found.map(|found| found.len())
    }

    fn too_large(&self, limit: u64) -> Error {
        let how = if self.is_packed { "unpacks to more" } else { "is larger" };
        about(self.path, format!("it {how} than the limit of {} GiB", limit >> 30))
    }

    pub fn refuse_past(&self, limit: u64) -> Result<(), Error> {
        if self.size().is_some_and(|size| size > limit) { Err(self.too_large(limit)) } else { Ok(()) }
    }

    pub fn whole(self, limit: u64) -> Result<Vec<u8>, Error> {
        let too_large = self.too_large(limit);
        self.whole_if_within(limit)?.ok_or(too_large)
    }

    pub fn whole_if_within(mut self, limit: u64) -> Result<Option<Vec<u8>>, Error> {
        if self.refuse_past(limit).is_err() {
            return Ok(None);
        }
        let mut bytes = std::mem::take(&mut self.head);
        bytes.reserve(self.size().unwrap_or(0) as usize);
        let read = self.rest.by_ref().take(limit - bytes.len() as u64 + 1).read_to_end(&mut bytes);
        read.map_err(|error| unreadable(self.path, error))?;
        Ok((bytes.len() as u64 <= limit).then_some(bytes))
    }
}

fn unreadable(path: &Path, error: io::Error) -> Error {
    match error.kind() {
        ErrorKind::UnexpectedEof => {
            about(path, format!("{TRUNCATED}: its gzip stream or xz stream ends early"))
        }
        _ => cannot_read(path, error),
    }
}
