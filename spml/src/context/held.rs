//! Parts that contexts share. Counting their users would take longer than all the rest of making a context.

use std::ops::Deref;
use std::ptr::NonNull;

/// A boxed `T`, or an alias of one.
pub(super) struct Held<T: ?Sized> {
    value: NonNull<T>,
    is_owner: bool,
}

// SAFETY: it is a `Box<T>` or a `&T`.
unsafe impl<T: ?Sized + Send + Sync> Send for Held<T> {}
// SAFETY: as for `Send`.
unsafe impl<T: ?Sized + Sync> Sync for Held<T> {}

impl<T: ?Sized> Held<T> {
    #[inline]
    pub fn new(value: Box<T>) -> Held<T> {
        Held { value: Box::leak(value).into(), is_owner: true }
    }

    /// # Safety
    /// The result must not be dereferenced once `self` is dropped.
    #[inline]
    pub unsafe fn alias(&self) -> Held<T> {
        Held { value: self.value, is_owner: false }
    }
}

impl<T: ?Sized> Deref for Held<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: the owner lives, by the promise made to `alias`.
        unsafe { self.value.as_ref() }
    }
}

impl<T: ?Sized> Drop for Held<T> {
    #[inline]
    fn drop(&mut self) {
        if self.is_owner {
            // SAFETY: it is the box that `new` was given.
            drop(unsafe { Box::from_raw(self.value.as_ptr()) });
        }
    }
}
