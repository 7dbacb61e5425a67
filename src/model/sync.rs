//! Taking a lock.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Sayso's mutexes guard plain data that is whole between statements, so poisoning tells nothing.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
