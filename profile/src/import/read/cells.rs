//! One line of a CSV file. No cell of these files has a line break, and a stray quote in a log must not swallow the table.

use std::cell::RefCell;

use csv_core::{Reader, ReaderBuilder};

pub(super) const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];

thread_local! {
    /// Making one takes as long as reading a hundred lines.
    static READERS: [RefCell<Reader>; 4] = DELIMITERS.map(|it| ReaderBuilder::new().delimiter(it).build().into());
}

pub(super) struct Cells {
    text: String,
    ends: Vec<usize>,
}

impl Cells {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn get(&self, at: usize) -> Option<&str> {
        let start = at.checked_sub(1).map_or(Some(0), |before| self.ends.get(before).copied())?;
        Some(self.text.get(start..*self.ends.get(at)?)?.trim())
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &str> + ExactSizeIterator {
        (0..self.len()).map(|at| self.get(at).unwrap_or_default())
    }
}

/// `delimiter` is one of [`DELIMITERS`].
pub(super) fn cells(line: &str, delimiter: u8) -> Cells {
    let most = line.bytes().filter(|&byte| byte == delimiter).count() + 1;
    let (mut text, mut ends) = (vec![0; line.len() + 1], vec![0; most + 1]);
    READERS.with(|readers| {
        let reader =
            &mut *readers[DELIMITERS.iter().position(|&it| it == delimiter).unwrap_or(0)].borrow_mut();
        reader.reset();
        let (_, _, written, mut ended) = reader.read_record(line.as_bytes(), &mut text, &mut ends);
        // No more input ends the last cell.
        ended += reader.read_record(&[], &mut text[written..], &mut ends[ended..]).3;
        text.truncate(written);
        ends.truncate(ended);
    });
    Cells { text: String::from_utf8(text).unwrap_or_default(), ends }
}
