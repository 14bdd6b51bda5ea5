//! A team: its collectives, its view of the default context, and its splits.

use crate::{Error, Result};
use scoll::{Call, Kind, Site};
use spml::{Context, Members, activity};
use std::ops::Deref;
use std::sync::Arc;

/// One member's handle on a team. It dereferences to the collectives. Dropping it does not communicate.
#[repr(C)]
pub struct Team {
    /// It comes first so that one register can address both it and the team, which 32-bit x86 needs.
    context: Context,
    collectives: Arc<scoll::Team>,
    /// Whether it descends from the shared team, whose atomics are a domain of their own.
    node_domain: bool,
}

impl Deref for Team {
    type Target = scoll::Team;

    #[inline]
    fn deref(&self) -> &scoll::Team {
        &self.collectives
    }
}

impl Team {
    #[inline]
    pub(super) fn new(collectives: impl Into<Arc<scoll::Team>>, node_domain: bool) -> Team {
        let collectives = collectives.into();
        Team {
            context: collectives.job().context().view(collectives.members().clone()),
            collectives,
            node_domain,
        }
    }

    /// Another handle on the same team.
    pub(crate) fn share(&self) -> Team {
        Team::new(self.collectives.clone(), self.node_domain)
    }

    /// The default context, with this team's numbers for PEs.
    #[inline]
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// A new context. Quiet it before dropping it.
    ///
    /// # Safety
    /// It must not outlive this handle. One thread at a time may use an `exclusive` one.
    #[inline]
    pub unsafe fn new_context(&self, exclusive: bool) -> Context {
        // SAFETY: the caller's promise.
        unsafe { self.context.fork(exclusive, self.node_domain) }
    }

    /// The rank in `other` of this team's `pe`.
    pub fn translate(&self, pe: usize, other: &Team) -> Option<usize> {
        other.members().rank_of(self.members().world_pe(pe)?)
    }

    /// Completes the default context's operations, and waits for all members. Collective.
    #[inline(always)]
    pub fn barrier(&self, call: Call) {
        activity::during(call.name(), None, 0, || {
            self.context.drain(call.name());
            self.sync(call);
        });
    }

    /// The team of ranks `start + i * stride`, for `i` below `size`, on its members. Collective.
    pub fn split_strided(
        &self,
        site: Site,
        start: isize,
        stride: isize,
        size: isize,
    ) -> Result<Option<Team>> {
        let members = self.members().strided(start.cast_unsigned(), stride, size.cast_unsigned());
        // A value that is too large must not pass for a small one, which would name other members.
        let half = |value: isize| u64::from(i32::try_from(value).unwrap_or(i32::MAX).cast_unsigned());
        let call = Call::new(site, Kind::Split, size.cast_unsigned(), half(start) << 32 | half(stride));
        let [team] = self.split(call, [members.clone()])?;
        members.map(|_| team).ok_or(Error::BadSplit { start, stride, size, parent: self.members().len() })
    }

    /// This PE's row and column, when the ranks fill rows of `xrange`. Collective.
    pub fn split_2d(&self, site: Site, xrange: isize) -> Result<[Team; 2]> {
        let (call, parent) =
            (Call::new(site, Kind::Split2d, xrange.cast_unsigned(), 0), self.members().len());
        let Some(width) =
            usize::try_from(xrange).ok().filter(|&width| width > 0).map(|width| width.min(parent))
        else {
            self.sync(call);
            return Err(Error::BadSplit { start: 0, stride: 1, size: xrange, parent });
        };
        let (x, first) = (self.rank() % width, self.rank() / width * width);
        let row = self.members().strided(first, 1, width.min(parent - first));
        let column = self.members().strided(x, width.cast_signed(), (parent - x).div_ceil(width));
        Ok(self.split(call, [row, column])?.map(|team| team.expect("a PE is in its own row and column")))
    }

    #[inline(always)]
    fn split<const N: usize>(&self, call: Call, children: [Option<Members>; N]) -> Result<[Option<Team>; N]> {
        let my_pe = self.context.fabric().my_pe();
        let mine = children.map(|child| child.filter(|members| members.rank_of(my_pe).is_some()));
        let children = self.collectives.split(call, mine).ok_or(Error::TooManyTeams)?;
        Ok(children.map(|child| child.map(|collectives| Team::new(collectives, self.node_domain))))
    }
}
