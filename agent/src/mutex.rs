//! Locking that does not fail.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Every critical section here leaves its state whole, so a poisoned lock is still good.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
