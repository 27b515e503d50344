//! Rebuilding the caller's state from the newest checkpoint that can be read.
//!
//! | Found | State comes from | The writer goes on |
//! |---|---|---|
//! | no files and no head | the default | in a first file |
//! | a sound newest file | its checkpoint and records | in that file |
//! | an unfinished last line, past the head | the same | there, after setting the line aside |
//! | a bad line, a gap, or less than the head says | the checkpoint and every intact record | in a new file |
//! | a bad checkpoint | an older one, or the default, and every intact record since | in a new file |

use serde::de::{DeserializeOwned, IgnoredAny};

use crate::Error;
use crate::chain::{Ending, Fault, Problem, Walk};
use crate::line::{Anchor, CHECKPOINT, Checkpoint, FORMAT_VERSION, Hash, Line};
use crate::read::Blocks;
use crate::storage::{FileId, Storage};

/// The state that a journal holds, and what stood in the way of reading it.
#[derive(Debug)]
pub struct Restored<T> {
    /// The state after the last record that could be read.
    pub state: T,
    /// An unfinished last line. Nothing can have depended on it, because it was never synced.
    pub torn: Option<TornTail>,
    /// If there is any, `state` may lack something that happened.
    pub damage: Vec<Fault>,
}

/// The part of a line that a crash left at the end of the journal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TornTail {
    /// The file that it ends.
    pub file: FileId,
    /// The name that the writer saves it under, in the journal's folder.
    pub saved_as: String,
    /// The bytes themselves.
    pub bytes: Vec<u8>,
}

/// Where the writer goes on.
pub(crate) enum Resume {
    Append { file: FileId, last: Anchor, checkpoint_bytes: u64, format: u32, ending: Ending },
    NewFile { last: Anchor },
}

/// Restores the state without writing anything. `apply` is given each record after the checkpoint.
pub fn restore<T: DeserializeOwned + Default>(
    storage: &impl Storage,
    apply: impl FnMut(&mut T, Line<'_>) -> serde_json::Result<()>,
) -> Result<Restored<T>, Error> {
    recover(storage, apply).map(|(restored, _)| restored)
}

pub(crate) fn recover<T: DeserializeOwned + Default>(
    storage: &impl Storage,
    mut apply: impl FnMut(&mut T, Line<'_>) -> serde_json::Result<()>,
) -> Result<(Restored<T>, Resume), Error> {
    let mut walk = Walk::new(storage, None);
    let files = storage.files()?;
    let Base { index, mut state, follows, bytes: checkpoint_bytes, format } =
        base(storage, &files)?;
    walk.last = Some(follows);

    let mut ending = Ending::default();
    for &file in &files[index..] {
        ending = walk.file(storage, file, files.last() == Some(&file), |line| match line.kind() {
            CHECKPOINT => Ok(()),
            _ => apply(&mut state, line),
        });
    }
    walk.finish();
    let newest = files.last().copied();
    let passed_over = newest.filter(|_| checkpoint_bytes == 0 || index + 1 < files.len());
    if let (Some(file), true) = (passed_over, walk.faults.is_empty()) {
        let problem = Problem::Unreadable("it is not a checkpoint of this version's state".into());
        walk.note(file.0, Some((file, 1)), problem);
    }

    let last = walk.last.unwrap_or(follows);
    Ok(match newest {
        Some(file) if walk.faults.is_empty() => {
            let torn = torn_tail(file, last, std::mem::take(&mut ending.torn));
            let resume = Resume::Append { file, last, checkpoint_bytes, format, ending };
            (Restored { state, torn, damage: Vec::new() }, resume)
        }
        _ => {
            let resume = Resume::NewFile { last: past_damage(&walk, last, newest) };
            (Restored { state, torn: None, damage: walk.faults }, resume)
        }
    })
}

/// The checkpoint to start from.
struct Base<T> {
    index: usize,
    state: T,
    follows: Anchor,
    bytes: u64,
    format: u32,
}

fn base<T: DeserializeOwned + Default>(
    storage: &impl Storage,
    files: &[FileId],
) -> Result<Base<T>, Error> {
    for (index, &file) in files.iter().enumerate().rev() {
        // Whatever makes a checkpoint unusable here is named by the walk that follows.
        let Ok(mut blocks) = storage.reader(file, 0).map(Blocks::new) else { continue };
        let first = blocks.next().ok().flatten().and_then(|block| crate::read::lines(block).next());
        let Some(line) = first.and_then(Line::parse).filter(Line::is_intact) else { continue };
        let found = match line.decode::<Checkpoint<T>>() {
            Ok(Checkpoint { format_version: format @ ..=FORMAT_VERSION, state }) => {
                let bytes = line.bytes().len() as u64 + 1;
                return Ok(Base { index, state, follows: line.follows(), bytes, format });
            }
            _ => line.decode::<Checkpoint<Option<IgnoredAny>>>().map_or(0, |c| c.format_version),
        };
        if found > FORMAT_VERSION {
            return Err(Error::NewerFormat { file, found });
        }
    }
    Ok(Base {
        index: 0,
        state: T::default(),
        follows: Anchor::START,
        bytes: 0,
        format: FORMAT_VERSION,
    })
}

/// The name tells different tails apart, and is the same if one is set aside twice.
fn torn_tail(file: FileId, last: Anchor, bytes: Vec<u8>) -> Option<TornTail> {
    if bytes.is_empty() {
        return None;
    }
    let saved_as = format!("{:012}-{:.8}.torn", last.seq + 1, Hash::of(&bytes).to_string());
    Some(TornTail { file, saved_as, bytes })
}

/// The place that a new file follows. No number is used twice, and where the head disagrees with
/// the files the new one links to the head, so that the break stays visible once the head moves on.
fn past_damage(walk: &Walk, last: Anchor, newest: Option<FileId>) -> Anchor {
    let rewritten = walk.faults.iter().any(|f| matches!(f.problem, Problem::Rewritten { .. }));
    let from = walk.head.filter(|head| rewritten || head.seq > last.seq).unwrap_or(last);
    let seq = from.seq.max(walk.reached()).max(newest.map_or(0, |file| file.0));
    Anchor { seq, hash: from.hash }
}
