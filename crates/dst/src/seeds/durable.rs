//! Reads the bytes that no crash can lose.

use memchr::{memchr, memmem, memrchr};
use pitguard_journal::{FileId, Memory, Storage};
use pitguard_model::value::OrderId;

/// The lines that became durable between the last two looks that found any.
#[derive(Default)]
pub(super) struct Durable {
    read_to: Option<(FileId, usize)>,
    latest: Vec<u8>,
}

impl Durable {
    /// Whether the decision to send the order with this id, just made, is among them. For one that
    /// had to wait, that is the record that lets it go.
    pub(super) fn has_decision(&mut self, disk: &Memory, id: &OrderId) -> bool {
        self.read_on(disk);
        let openings = [
            format!(r#""type":"decision","order_id":"{id}""#),
            format!(r#""order_id":"{id}","status""#),
        ];
        let start = openings.iter().find_map(|it| memmem::rfind(&self.latest, it.as_bytes()));
        let line = start.and_then(|start| {
            let rest = self.latest.get(start..)?;
            rest.get(..memchr(b'\n', rest)?)
        });
        line.is_some_and(|line| memmem::find(line, br#""status":"SUBMITTED""#).is_some())
    }

    fn read_on(&mut self, disk: &Memory) {
        let mut new = Vec::new();
        for file in disk.files().unwrap_or_default() {
            let offset = match self.read_to {
                Some((last, _)) if file < last => continue,
                Some((last, offset)) if file == last => offset,
                _ => 0,
            };
            let mut bytes = disk.durable(file, offset);
            bytes.truncate(memrchr(b'\n', &bytes).map_or(0, |end| end + 1));
            self.read_to = Some((file, offset + bytes.len()));
            new.append(&mut bytes);
        }
        if !new.is_empty() {
            self.latest = new;
        }
    }
}
