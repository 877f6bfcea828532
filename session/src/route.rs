//! How a program's next call reaches the device.
//!
//! The host's fast path does not come by the session, and keeps one shortcut for each program and key.
//! So the key changes whenever a program's route does. It is the XOR of the programs' tickets, which
//! brings an old key back, with its shortcuts, when the routes are as they were.

use rustc_hash::FxHashSet;

use crate::{Host, Result};

/// With more than these, a program's lookups on the fast path get slow.
const MOST_KEYS: usize = 8;

/// What the fast path does with later calls of a program, for as long as the key stays.
pub enum Shortcut<H: Host> {
    Plain,
    /// Plain, with [`crate::Session::count_plain_call`] after each.
    Counted,
    Build(H::Build),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Route {
    #[default]
    Plain,
    ThroughSession,
    /// The fast path, to the build with stamps.
    Stamped,
}

fn new_ticket() -> u64 {
    fastrand::u64(..1 << 60)
}

pub(crate) struct Router {
    pub route: Route,
    /// By route. A plain program has no part in the key.
    tickets: [u64; 3],
    keys_seen: FxHashSet<u64>,
    /// How often the fast path had been cleared when `keys_seen` began.
    clearings: u64,
}

impl Router {
    pub fn new() -> Self {
        let tickets = [0, new_ticket(), new_ticket()];
        Self { route: Route::Plain, tickets, keys_seen: FxHashSet::default(), clearings: 0 }
    }

    pub fn take(&mut self, route: Route, key: &mut Key, host: &impl Host) -> Result<()> {
        let old = std::mem::replace(&mut self.route, route);
        if old == route {
            Ok(())
        } else {
            key.change(self.tickets[old as usize] ^ self.tickets[route as usize], host)
        }
    }

    /// For a key under which the fast path has learnt the wrong thing, as threads can make it do.
    pub fn renew_ticket(&mut self, key: &mut Key, host: &impl Host) -> Result<()> {
        let old = std::mem::replace(&mut self.tickets[self.route as usize], new_ticket());
        key.change(old ^ self.tickets[self.route as usize], host)
    }

    /// The program has missed the fast path under the present key.
    pub fn note_miss(&mut self, key: &mut Key, host: &impl Host) -> Result<()> {
        if std::mem::replace(&mut self.clearings, key.clearings) != key.clearings {
            self.keys_seen.clear();
        }
        self.keys_seen.insert(key.value);
        if self.keys_seen.len() > MOST_KEYS {
            key.clearings += 1;
            host.forget_keys()?;
        }
        Ok(())
    }
}

pub(crate) struct Key {
    value: u64,
    clearings: u64,
}

impl Key {
    pub fn new(host: &impl Host) -> Result<Self> {
        let mut key = Self { value: 0, clearings: 0 };
        key.change(new_ticket(), host).map(|()| key)
    }

    /// If Ctrl-C comes between, the host must still learn the key.
    fn change(&mut self, tickets: u64, host: &impl Host) -> Result<()> {
        self.value ^= tickets;
        host.set_key(self.value).inspect_err(|_| drop(host.set_key(self.value)))
    }
}
