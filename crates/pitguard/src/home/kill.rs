//! The kill file, under its own name and those that a file manager gives it, and the request
//! that `kill --flatten` leaves beside it.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::{Home, cannot, private_file};

/// How much of the file's text is kept.
const NOTE_BYTES: u64 = 1024;

impl Home {
    /// The text of `KILL`, if anything has that name. It costs one system call when nothing has.
    pub fn read_kill_file(&self) -> io::Result<Option<String>> {
        read_note(&self.kill_file())
    }

    /// The same for any spelling, such as `kill` or `KILL.txt`. It lists the folder.
    pub fn find_kill_file(&self) -> io::Result<Option<String>> {
        self.kill_files()?.first().map_or(Ok(None), |path| read_note(path))
    }

    /// Makes `KILL` hold a kill that was made just now. A full disk may leave it empty, which
    /// engages the switch as well.
    pub fn write_kill_file(&self, note: &str) -> Result<()> {
        let path = self.kill_file();
        if create_note(&path, note)?.is_none() && !path.is_symlink() && path.is_file() {
            let _ = fs::write(&path, note);
        }
        Ok(())
    }

    /// Creates `KILL`, unless it is there, for a kill that was made `at` an earlier time. The file
    /// is dated like that kill, or like the file that made it, so that it passes for no new one.
    pub fn copy_kill_to_file(&self, note: &str, at: Timestamp) -> Result<()> {
        let at = self.kill_file_times().chain([at]).min().unwrap_or(at);
        if let (Some(file), Ok(at)) = (create_note(&self.kill_file(), note)?, at.try_into()) {
            let _ = file.set_modified(at);
        }
        Ok(())
    }

    /// When each spelling was last written.
    pub fn kill_file_times(&self) -> impl Iterator<Item = Timestamp> {
        let written =
            |path: PathBuf| path.symlink_metadata().ok()?.modified().ok()?.try_into().ok();
        self.kill_files().unwrap_or_default().into_iter().filter_map(written)
    }

    /// Removes every spelling. A folder of that name goes only if it is empty.
    pub fn remove_kill_files(&self) -> Result<()> {
        for path in self.kill_files().with_context(|| cannot("list", self.dir()))? {
            let is_dir = path.symlink_metadata().is_ok_and(|found| found.is_dir());
            let removed = if is_dir { fs::remove_dir(&path) } else { fs::remove_file(&path) };
            removed.with_context(|| cannot("remove", &path))?;
        }
        Ok(())
    }

    /// Leaves a request to flatten. A full disk may leave it empty, which counts as well.
    pub fn write_flatten_request(&self, note: &str) -> Result<()> {
        create_note(&self.flatten_request_file(), note).map(drop)
    }

    /// The text of that request, if there is one.
    pub fn read_flatten_request(&self) -> Option<String> {
        read_note(&self.flatten_request_file()).ok()?
    }

    /// Removes that request, if there is one.
    pub fn remove_flatten_request(&self) -> io::Result<()> {
        match fs::remove_file(self.flatten_request_file()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            other => other,
        }
    }

    fn kill_files(&self) -> io::Result<Vec<PathBuf>> {
        let mut found = Vec::new();
        for entry in fs::read_dir(self.dir())? {
            let entry = entry?;
            if spells_kill(&entry.file_name()) {
                found.push(entry.path());
            }
        }
        found.sort();
        Ok(found)
    }
}

/// Creates a file with as much of `note` as fits, unless it is there.
fn create_note(path: &Path, note: &str) -> Result<Option<File>> {
    match private_file().create_new(true).open(path) {
        Ok(mut file) => {
            let _ = file.write_all(note.as_bytes());
            Ok(Some(file))
        }
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(None),
        Err(error) => Err(error).context(cannot("create", path)),
    }
}

/// Only extensions that an editor adds count: `kill.sh` is more likely a script than a wish to stop.
fn spells_kill(name: &OsStr) -> bool {
    let name = name.to_string_lossy().to_ascii_lowercase();
    let mut parts = name.split('.').map(str::trim);
    parts.next() == Some("kill") && parts.all(|part| matches!(part, "" | "txt" | "text" | "rtf"))
}

/// Whatever bears the name engages the switch, but only a plain file is read: a pipe would block.
fn read_note(path: &Path) -> io::Result<Option<String>> {
    let found = match path.symlink_metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        other => other?,
    };
    let mut bytes = Vec::new();
    if found.is_file() {
        let _ = File::open(path).and_then(|file| file.take(NOTE_BYTES).read_to_end(&mut bytes));
    }
    Ok(Some(encoding_rs::UTF_8.decode(&bytes).0.trim().to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_managers_spellings_count_and_are_all_removed() {
        let dir = tempfile::tempdir().unwrap();
        let home = Home::locate(Some(dir.path().into())).unwrap();
        for other in ["killer", "kill.sh", "skill.txt"] {
            fs::write(dir.path().join(other), "").unwrap();
        }
        for name in ["kill", "KILL.txt", "Kill.TXT.txt", "KILL.rtf"] {
            assert_eq!(home.find_kill_file().unwrap(), None);
            fs::write(dir.path().join(name), "\u{feff}lunch\r\n").unwrap();
            assert_eq!(home.find_kill_file().unwrap().as_deref(), Some("lunch"));
            home.remove_kill_files().unwrap();
        }
        assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 3);

        // This is what `echo hi > KILL` writes in Windows PowerShell.
        fs::write(home.kill_file(), b"\xff\xfeh\0i\0\r\0\n\0").unwrap();
        assert_eq!(home.read_kill_file().unwrap().as_deref(), Some("hi"));
    }
}
