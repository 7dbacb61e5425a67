//! Room on the disk that is kept for people's acts, such as a stop.
//!
//! A file beside the database holds the room. When the disk is nearly full the file is deleted and
//! agents are refused, until there is room to make it again.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

const RESERVED_BYTES: u64 = 8 << 20;
const NEARLY_FULL: u64 = RESERVED_BYTES / 2;
const ENOUGH: u64 = RESERVED_BYTES * 2;

pub(super) struct Reserve {
    file: PathBuf,
    is_held: AtomicBool,
    changing: Mutex<()>,
}

impl Reserve {
    pub fn beside(database: &Path) -> Self {
        let file = database.with_added_extension("reserve");
        let is_held = file.metadata().is_ok_and(|it| it.len() == RESERVED_BYTES).into();
        let reserve = Self { file, is_held, changing: Mutex::default() };
        reserve.check();
        reserve
    }

    pub fn is_held(&self) -> bool {
        self.is_held.load(Ordering::Relaxed)
    }

    /// Gives the room up or takes it again, as the disk allows.
    pub fn check(&self) {
        let Ok(_alone) = self.changing.try_lock() else { return };
        let free = self.file.parent().and_then(free_bytes);
        if self.is_held() && free.is_some_and(|free| free < NEARLY_FULL) {
            self.release();
        } else if !self.is_held() && free.is_none_or(|free| free >= ENOUGH) {
            self.is_held.store(self.fill().is_ok(), Ordering::Relaxed);
        }
    }

    pub fn release(&self) {
        if self.is_held.swap(false, Ordering::Relaxed) {
            tracing::error!("the store's disk is full; agents are refused until it has room");
            let _ = std::fs::remove_file(&self.file);
        }
    }

    /// The bytes are random, since a file system that compresses would keep no room for zeros.
    fn fill(&self) -> std::io::Result<()> {
        let mut block = vec![0; 1 << 20];
        getrandom::fill(&mut block).map_err(std::io::Error::other)?;
        let mut file =
            tempfile::NamedTempFile::new_in(self.file.parent().unwrap_or(Path::new(".")))?;
        (0..RESERVED_BYTES >> 20).try_for_each(|_| file.write_all(&block))?;
        Ok(file.persist(&self.file).map(drop)?)
    }
}

#[cfg(unix)]
#[allow(clippy::useless_conversion, reason = "the counts are narrower on some systems")]
fn free_bytes(folder: &Path) -> Option<u64> {
    let disk = nix::sys::statvfs::statvfs(folder).ok().filter(|disk| disk.blocks() > 0)?;
    Some(u64::from(disk.blocks_available()).saturating_mul(disk.fragment_size().into()))
}

/// There the room is given up only once a write has failed.
#[cfg(not(unix))]
fn free_bytes(_: &Path) -> Option<u64> {
    None
}
