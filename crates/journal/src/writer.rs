//! The one writer.

use std::io;

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Error;
use crate::line::{self, Anchor, Checkpoint, FORMAT_VERSION, Line};
use crate::restore::{Restored, Resume, TornTail, recover};
use crate::storage::{FileId, Storage};

/// What the buffer shrinks back to after a large checkpoint or a backlog.
const BUFFER_BYTES: usize = 256 * 1024;

/// Appends records to the chain.
///
/// [`append`](Self::append) a group of records, which touches only memory. Then call
/// [`write`](Self::write), after which they survive the process, or [`sync`](Self::sync), after
/// which they survive the machine. If either fails nothing is lost: call it again later.
///
/// The caller must see to it that a journal has only one writer.
#[derive(Debug)]
pub struct Journal<S> {
    storage: S,
    file: FileId,
    /// Every byte not yet known to be durable. A failed sync can make the system drop pages and
    /// then report the next sync as good, so after any failure all of these are written again.
    buffer: Vec<u8>,
    /// How much of the buffer the file has.
    written: usize,
    /// Where in the file the buffer begins. At 0 the file is yet to be created.
    offset: u64,
    checkpoint_bytes: u64,
    /// The format that this file's checkpoint names.
    format: u32,
    torn: Option<TornTail>,
    last: Anchor,
    /// `None` until the first sync, because what an earlier process wrote may be only in the cache.
    synced: Option<Anchor>,
    head: Option<Anchor>,
}

impl<S: Storage> Journal<S> {
    /// Restores the state as [`restore`](crate::restore) does, and gets ready to append.
    ///
    /// Nothing is written yet, so this works on a full disk. After damage the journal goes on in a
    /// new file, which appears only together with the records appended before the first write:
    /// append the record of the damage at once, and no crash can hide it.
    pub fn open<T: Serialize + DeserializeOwned + Default>(
        storage: S,
        now: Timestamp,
        apply: impl FnMut(&mut T, Line<'_>) -> serde_json::Result<()>,
    ) -> Result<(Self, Restored<T>), Error> {
        let (restored, resume) = recover(&storage, apply)?;
        let (Resume::Append { last, .. } | Resume::NewFile { last }) = resume;
        let mut journal = Self {
            storage,
            file: FileId(0),
            buffer: Vec::new(),
            written: 0,
            offset: 0,
            checkpoint_bytes: 0,
            format: FORMAT_VERSION,
            torn: restored.torn.clone(),
            last,
            synced: None,
            head: None,
        };
        match resume {
            Resume::NewFile { .. } => journal.begin_file(now, &restored.state)?,
            Resume::Append { file, checkpoint_bytes, format, ending, .. } => {
                (journal.file, journal.offset) = (file, ending.length);
                (journal.checkpoint_bytes, journal.format) = (checkpoint_bytes, format);
                journal.buffer.extend(ending.lacks_newline.then_some(b'\n'));
            }
        }
        Ok((journal, restored))
    }

    /// Chains a record, which must serialise as an object whose first field is `type`.
    pub fn append(&mut self, ts: Timestamp, record: &impl Serialize) -> io::Result<Anchor> {
        self.last = line::encode(&mut self.buffer, self.last, ts, record)?;
        Ok(self.last)
    }

    /// Hands everything appended to the system, in one write.
    pub fn write(&mut self) -> io::Result<()> {
        if let Some(TornTail { file, saved_as, bytes }) = &self.torn {
            self.storage.set_aside(*file, self.offset, saved_as, bytes)?;
            self.torn = None;
        }
        if self.offset == 0 {
            self.storage.create(self.file, &self.buffer)?;
            self.mark_synced();
        } else if self.written < self.buffer.len() {
            let from = std::mem::take(&mut self.written);
            self.storage.write(self.file, self.offset + from as u64, &self.buffer[from..])?;
            self.written = self.buffer.len();
        }
        Ok(())
    }

    /// Makes everything appended durable, with at most one write and one sync.
    pub fn sync(&mut self) -> io::Result<()> {
        self.write()?;
        if !self.is_synced() {
            self.written = 0;
            self.storage.sync(self.file)?;
            self.mark_synced();
        }
        Ok(())
    }

    /// Syncs this file and begins the next with a checkpoint. `state` must reflect exactly the
    /// records appended so far. The new file is created by the next write.
    pub fn roll(&mut self, now: Timestamp, state: &impl Serialize) -> io::Result<()> {
        self.sync()?;
        self.begin_file(now, state)
    }

    /// Moves the head up to the last durable record, if it is not there already.
    pub fn refresh_head(&mut self) -> io::Result<()> {
        if let Some(synced) = self.synced.filter(|_| !self.is_head_fresh()) {
            self.storage.set_head(&format!("{synced}\n"))?;
            self.head = Some(synced);
        }
        Ok(())
    }

    /// Leaves this file as it is and begins the next with a checkpoint, giving up the records that
    /// are not yet durable. This is the way on when the file [is lost](Self::is_file_lost).
    pub fn abandon_file(&mut self, now: Timestamp, state: &impl Serialize) -> io::Result<()> {
        self.buffer.clear();
        (self.written, self.torn) = (0, None);
        self.begin_file(now, state)
    }

    /// Whether the file being appended to has been deleted or cut short by someone else. Writes
    /// to it may still seem to succeed.
    pub fn is_file_lost(&self) -> bool {
        self.offset > 0
            && match self.storage.size(self.file) {
                Ok(size) => size < self.offset,
                Err(error) => error.kind() == io::ErrorKind::NotFound,
            }
    }

    /// Whether an older version began this file. That version would take the journal for its own
    /// until the next [`roll`](Self::roll).
    pub fn is_format_older(&self) -> bool {
        self.format < FORMAT_VERSION
    }

    /// Whether every record is durable.
    pub fn is_synced(&self) -> bool {
        self.synced == Some(self.last)
    }

    /// Whether the head names the last durable record.
    pub fn is_head_fresh(&self) -> bool {
        self.head == self.synced
    }

    /// The last record appended.
    pub fn last(&self) -> Anchor {
        self.last
    }

    /// How many bytes are held in memory until a sync succeeds.
    pub fn unsynced_bytes(&self) -> usize {
        self.buffer.len()
    }

    /// The size of this file's checkpoint.
    pub fn checkpoint_bytes(&self) -> u64 {
        self.checkpoint_bytes
    }

    /// The size of the records after it, which a restore would have to apply.
    pub fn bytes_since_checkpoint(&self) -> u64 {
        (self.offset + self.buffer.len() as u64).saturating_sub(self.checkpoint_bytes)
    }

    /// The disk, for reading.
    pub fn storage(&self) -> &S {
        &self.storage
    }

    fn begin_file(&mut self, now: Timestamp, state: &impl Serialize) -> io::Result<()> {
        let first = self.append(now, &Checkpoint { format_version: FORMAT_VERSION, state })?;
        (self.file, self.offset) = (FileId(first.seq), 0);
        (self.checkpoint_bytes, self.format) = (self.buffer.len() as u64, FORMAT_VERSION);
        Ok(())
    }

    fn mark_synced(&mut self) {
        self.offset += self.buffer.len() as u64;
        self.buffer.clear();
        self.buffer.shrink_to(BUFFER_BYTES);
        self.written = 0;
        self.synced = Some(self.last);
    }
}
