//! The kinds of [`Context`](super::Context).
//!
//! A put returns before it lands, and no array may be lent or freed under one. The library quiets the
//! default context before it does either. Any other context lives in a scope that ends in a quiet, and
//! writes only arrays that stay borrowed for `'env`, which outlasts the scope.

use crate::sealed::Sealed;
use std::cell::Cell;
use std::marker::PhantomData;

/// The default context. Any thread may use it, on any array.
pub struct Global;

/// A context that the threads of a scope may share.
pub struct Shared<'env>(PhantomData<&'env mut &'env ()>);

/// A context for one thread. It takes no lock.
#[doc(alias = "SHMEM_CTX_PRIVATE")]
pub struct Private<'env>(PhantomData<Cell<&'env ()>>);

/// A kind of context that may write arrays which are borrowed for `'a`.
pub trait Writes<'a>: Sealed {}

impl Sealed for Global {}
impl Sealed for Shared<'_> {}
impl Sealed for Private<'_> {}

impl Writes<'_> for Global {}
impl<'a: 'env, 'env> Writes<'a> for Shared<'env> {}
impl<'a: 'env, 'env> Writes<'a> for Private<'env> {}
