//! The lock that gives a home's journal one writer. Deleting a file must not release it.

use std::fs::{File, TryLockError};

use anyhow::{Context, Result};

use super::{Home, cannot, private_file};

/// The right to write a home's journal. One process has it at a time, until it drops this.
#[derive(Debug)]
pub struct Lock {
    _file: File,
    _folder: Option<File>,
}

impl Home {
    /// Takes the home's lock, or gives `None` while another process has it.
    pub fn try_lock(&self) -> Result<Option<Lock>> {
        // On Unix the folder itself is locked too. Windows and some network file systems cannot
        // do that, which is why there is a file.
        let folder = File::open(self.dir()).ok();
        if let Some(Err(TryLockError::WouldBlock)) = folder.as_ref().map(File::try_lock) {
            return Ok(None);
        }
        // Windows locks keep readers out too, so the lock has a file to itself.
        let path = self.dir().join("daemon.lock");
        let mut options = private_file();
        #[cfg(windows)]
        {
            /// Others may read and write the file while it is open, but not delete it.
            const FILE_SHARE_READ_WRITE: u32 = 0b11;
            std::os::windows::fs::OpenOptionsExt::share_mode(&mut options, FILE_SHARE_READ_WRITE);
        }
        let file = options.create(true).open(&path).with_context(|| cannot("open", &path))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Lock { _file: file, _folder: folder })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).context(cannot("lock", &path)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_holder_has_the_lock_at_a_time() {
        let dir = tempfile::tempdir().unwrap();
        let home = Home::locate(Some(dir.path().into())).unwrap();
        let lock = home.try_lock().unwrap().unwrap();
        assert!(home.try_lock().unwrap().is_none());
        drop(lock);
        assert!(home.try_lock().unwrap().is_some());
    }
}
