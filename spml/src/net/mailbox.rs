//! Messages that have arrived and wait to be asked for.

use crate::wire::Message;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// By tag, then by sender. No queue is empty.
type Queues = BTreeMap<(u128, usize), VecDeque<Vec<u8>>>;

/// This PE's mailbox, which every transport delivers to.
#[derive(Default)]
pub(crate) struct Mailbox(Mutex<Queues>);

fn pop(queues: &mut Queues, key: (u128, usize)) -> Option<Vec<u8>> {
    let Entry::Occupied(mut queue) = queues.entry(key) else { return None };
    let oldest = queue.get_mut().pop_front();
    if queue.get().is_empty() {
        queue.remove();
    }
    oldest
}

impl Mailbox {
    fn queues(&self) -> MutexGuard<'_, Queues> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn deliver(&self, from: usize, message: Message) {
        self.queues().entry((message.tag, from)).or_default().push_back(message.bytes);
    }

    /// The oldest message from `pe` with this tag.
    pub fn take(&self, pe: usize, tag: u128) -> Option<Vec<u8>> {
        pop(&mut self.queues(), (tag, pe))
    }

    /// The oldest message with this tag from some PE, and that PE.
    pub fn take_any(&self, tag: u128) -> Option<(usize, Vec<u8>)> {
        let mut queues = self.queues();
        let (&(_, pe), _) = queues.range((tag, 0)..=(tag, usize::MAX)).next()?;
        Some((pe, pop(&mut queues, (tag, pe))?))
    }
}
