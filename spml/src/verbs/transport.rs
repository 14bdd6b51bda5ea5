//! The transport: start-up, the pool of stations, and progress.

use super::card::{Card, SCRATCH, or_fail};
use super::control::Control;
use super::engine::Engine;
use super::error::{self, VerbsError, locked_memory_limit};
use super::handover::lock;
use super::lane::{Host, State, Station, VerbsLane};
use super::messenger::Messenger;
use super::port::Port;
use crate::error::agree;
use crate::net::service::Source;
use crate::net::{Lane, Transport};
use crate::tcp::Tcp;
use crate::wire::{COPY_LIMIT, Endpoint, Request};
use crate::{Network, Options, Result, wait};
use atomic::{Amo, NicAtomics};
use memheap::{Segment, Segments};
use std::cell::Cell;
use std::os::fd::BorrowedFd;
use std::sync::{Arc, Mutex, OnceLock};

/// The entries of each send queue of a lane. One request in half as many is signalled.
pub const DEPTH: usize = 128;
/// The entries of a lane's completion queue.
pub const COMPLETIONS: usize = 256;
/// The most lanes that have a station to themselves.
const MOST_STATIONS: usize = 64;
/// While no answer is expected, TCP is polled on one turn in this many, as that takes a system call.
const TCP_TURNS: u32 = 16;

pub(crate) struct Verbs {
    port: Arc<Port>,
    control: Arc<Control>,
    messenger: Mutex<Messenger>,
    /// Shared by the lanes that find no station free.
    common: Station<Card>,
    /// Filled from the front, under the lock of `free`, and never emptied.
    stations: Box<[OnceLock<Box<Station<Card>>>]>,
    free: Mutex<Vec<&'static Station<Card>>>,
    atomics: NicAtomics,
    n_pes: usize,
}

fn new_station(port: &Arc<Port>, control: &Arc<Control>, n_pes: usize) -> error::Result<Station<Card>> {
    let card = Card::new(port, control, port.limits(DEPTH, COMPLETIONS))?;
    Ok(Station::new(State::new(Engine::new(card, n_pes))))
}

impl Verbs {
    fn new(port: Arc<Port>, control: Control, my_pe: usize, n_pes: usize) -> error::Result<Verbs> {
        let control = Arc::new(control);
        // Stations take at most a quarter of the memory that may be locked.
        let affordable = usize::try_from(locked_memory_limit() / 4).unwrap_or(usize::MAX) / SCRATCH;
        Ok(Verbs {
            messenger: Mutex::new(Messenger::new(&port, &control, my_pe, n_pes)?),
            common: new_station(&port, &control, n_pes)?,
            stations: (0..affordable.min(MOST_STATIONS)).map(|_| OnceLock::new()).collect(),
            free: Mutex::default(),
            atomics: port.atomics(),
            port,
            control,
            n_pes,
        })
    }

    /// Collective. It connects nothing yet. Under [`Network::Auto`] it gives `None` unless every PE has a
    /// usable port, and unless no PE has a device, PE 0 says why.
    pub fn open(
        joining: &mut pmi::Joining,
        tcp: &'static Tcp,
        segments: &'static Segments,
        options: &Options,
    ) -> Result<Option<&'static Verbs>> {
        let (my_pe, n_pes, hosts) = (joining.rank(), joining.size(), joining.hosts());
        let local_rank = (0..my_pe).filter(|&pe| hosts.host_of(pe) == hosts.host_of(my_pe)).count();
        let control = Control::new(tcp, segments, n_pes);
        let opened = Port::open(options, local_rank).and_then(|port| Verbs::new(port, control, my_pe, n_pes));
        let absent = matches!(opened, Err(VerbsError::Library(_) | VerbsError::NoDevice));
        match agree(joining, opened.map_err(Into::into)).and_then(|verbs| verbs.start(joining, options)) {
            Err(error) if options.network == Network::Auto => {
                let present = joining.vote((!absent).then_some(""))?.is_some();
                if present && my_pe == 0 {
                    eprintln!("oxshmem: using TCP, not RDMA: {error}");
                }
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }

    /// Collective: agrees on what the job's NICs can do, and joins the service thread.
    fn start(mut self, joining: &mut pmi::Joining, options: &Options) -> Result<&'static Verbs> {
        let offered = if options.nic_atomics { self.atomics } else { NicAtomics::None };
        let ports = joining.allgather([offered as u8, self.port.is_ethernet().into()])?;
        if let Some(pe) = ports.iter().position(|[_, ethernet]| *ethernet != ports[0][1]) {
            return Err(VerbsError::MixedLinks(pe).into());
        }
        let everywhere = |level: &NicAtomics| ports.iter().all(|[atomics, _]| *atomics >= *level as u8);
        self.atomics =
            [NicAtomics::Global, NicAtomics::Nic].into_iter().find(everywhere).unwrap_or(NicAtomics::None);

        let verbs = &*Box::leak(Box::new(self));
        verbs.control.tcp.service().attach(verbs);
        Ok(verbs)
    }

    fn stations(&self) -> impl Iterator<Item = &Station<Card>> {
        self.stations.iter().map_while(|station| station.get().map(Box::as_ref)).chain([&self.common])
    }

    fn serve_control(&self) -> bool {
        self.control
            .serve(|pe, caller, purpose| or_fail(lock(&self.messenger).accept(pe, caller, purpose), Some(pe)))
    }

    /// Polls the stations that have been left with work.
    fn help_stations(&self) -> bool {
        self.stations()
            .fold(false, |moved, station| moved | station.help(|state| state.engine.poll()).unwrap_or(false))
    }

    /// Works on the stream with `pe`. What that adds is sent now, or if it is `held`, soon.
    fn talk<R>(&self, pe: usize, held: bool, work: impl FnOnce(&mut Endpoint) -> R) -> R {
        let mut messenger = lock(&self.messenger);
        let result = work(&mut messenger.stream(pe).endpoint);
        if !held {
            messenger.flush();
        }
        if messenger.has_output() {
            self.attend();
        }
        result
    }
}

impl Host for Verbs {
    type Nic = Card;

    fn claim(&'static self) -> (&'static Station<Card>, bool) {
        let mut free = lock(&self.free);
        let own = free.pop().or_else(|| {
            let place = self.stations.iter().find(|place| place.get().is_none())?;
            let station = new_station(&self.port, &self.control, self.n_pes).ok()?;
            Some(place.get_or_init(|| Box::new(station)))
        });
        own.map_or((&self.common, false), |station| (station, true))
    }

    fn give_back(&self, station: &'static Station<Card>) {
        lock(&self.free).push(station);
    }

    fn wait(&self, done: impl FnMut() -> bool) {
        wait::until(done);
    }

    fn attend(&self) {
        self.control.tcp.service().wake();
    }

    unsafe fn request(&self, pe: usize, at: usize, amo: Amo, old: *mut u8, held: bool) -> Option<u64> {
        self.talk(pe, held, |endpoint| {
            // SAFETY: the caller's promise.
            (!endpoint.is_congested()).then(|| unsafe { endpoint.submit(Request::Atomic { at, amo, old }) })
        })
    }

    fn confirm(&self, pe: usize, ticket: u64) -> bool {
        self.talk(pe, false, |endpoint| {
            endpoint.is_confirmed(ticket) || (endpoint.can_ask() && endpoint.confirm(ticket).is_reached())
        })
    }
}

impl Transport for Verbs {
    fn lane(&'static self, exclusive: bool) -> Box<dyn Lane> {
        Box::new(VerbsLane::new(self, exclusive))
    }

    fn kind(&self) -> Network {
        Network::Verbs
    }

    fn nic_atomics(&self) -> NicAtomics {
        self.atomics
    }

    fn register(&self, segment: Segment) -> Result<()> {
        Ok(self.control.register(&self.port, segment)?)
    }

    fn unregister(&self, segment: Segment) {
        self.control.unregister(segment);
    }

    fn send(&self, pe: usize, tag: u128, parts: &[&[u8]]) {
        let (lends, mut sent) = (parts.iter().any(|part| part.len() > COPY_LIMIT), None);
        let submit = |endpoint: &mut Endpoint| {
            (!endpoint.is_congested()).then(|| {
                // SAFETY: parts that are lent outlive the wait for them to be sent.
                unsafe { endpoint.submit_message(tag, parts) };
                endpoint.sent()
            })
        };
        wait::until(|| {
            sent = sent.take().or_else(|| self.talk(pe, false, submit));
            sent.as_ref().is_some_and(|sent| !lends || sent.is_reached())
        });
    }

    fn try_receive(&self, pe: usize, tag: u128) -> Option<Vec<u8>> {
        self.control.tcp.try_receive(pe, tag)
    }

    fn progress(&self) -> bool {
        thread_local!(static TURN: Cell<u32> = const { Cell::new(0) });
        let (tcp, turn) = (self.control.tcp, TURN.replace((TURN.get() + 1) % TCP_TURNS));
        tcp.service().note_poll();
        let controlled =
            (turn == 0 || self.control.expects_answers()) && (tcp.progress() | self.serve_control());
        let turned =
            self.messenger.try_lock().map(|mut messenger| (messenger.turn(), messenger.has_output()));
        // If another thread has the messenger, it may have missed an answer that was just taken.
        let (received, has_output) = turned.unwrap_or((false, controlled));
        if has_output {
            self.attend();
        }
        controlled | received | self.help_stations()
    }

    fn is_idle(&self) -> bool {
        let lanes =
            self.stations().fold(true, |idle, station| idle & station.is_idle(|state| state.engine.drain()));
        lanes && lock(&self.messenger).is_idle()
    }
}

impl Source for Verbs {
    fn descriptor(&self) -> BorrowedFd<'_> {
        self.port.events()
    }

    fn serve(&self) -> bool {
        self.port.discard_events();
        self.serve_control();
        self.help_stations();
        let mut messenger = lock(&self.messenger);
        messenger.turn();
        messenger.has_output() || self.stations().any(Station::is_handed)
    }

    fn arm(&self) -> bool {
        let mut moved = false;
        for station in self.stations() {
            station.help(|state| {
                or_fail(state.engine.nic.completions.arm(), None);
                moved |= state.engine.poll();
            });
        }
        moved |= self.serve_control();
        let mut messenger = lock(&self.messenger);
        or_fail(messenger.card.completions.arm(), None);
        !(messenger.turn() | moved)
    }
}
