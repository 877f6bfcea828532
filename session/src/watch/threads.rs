//! Which of the job's threads is sampled.
//!
//! Calls on the fast path are not seen, so a logger that calls one program looks much like the thread that
//! trains. That one came first, and does not stand still.

const STILL_AFTER_NS: u64 = 250_000_000;

struct Thread {
    id: u64,
    /// It has called a program of the user's.
    is_caller: bool,
    position: u64,
    moved_at: u64,
}

#[derive(Default)]
pub struct Threads {
    /// By their first calls.
    all: Vec<Thread>,
    chosen: Option<u64>,
}

impl Threads {
    pub fn note_call(&mut self, id: u64, is_users: bool, now: u64) {
        match self.all.iter_mut().find(|it| it.id == id) {
            Some(known) => (known.is_caller, known.moved_at) = (known.is_caller || is_users, now),
            None => self.all.push(Thread { id, is_caller: is_users, position: 0, moved_at: now }),
        }
    }

    /// `positions` has each living thread, with a number that stays the same while it stands still.
    pub fn choose(&mut self, positions: &[(u64, u64)], now: u64) -> Option<u64> {
        self.all.retain_mut(|thread| {
            let Some(&(_, position)) = positions.iter().find(|it| it.0 == thread.id) else { return false };
            if std::mem::replace(&mut thread.position, position) != position {
                thread.moved_at = now;
            }
            true
        });
        let is_still = |it: &Thread| now.saturating_sub(it.moved_at) > STILL_AFTER_NS;
        let rank = |it: &&Thread| (!it.is_caller, is_still(it), is_still(it) && Some(it.id) != self.chosen);
        self.chosen = self.all.iter().min_by_key(rank).map(|it| it.id);
        self.chosen
    }
}

#[cfg(test)]
mod tests {
    use super::Threads;

    const SECOND: u64 = 1_000_000_000;

    #[test]
    fn the_first_caller_that_moves_is_chosen() {
        let mut threads = Threads::default();
        [(1, false), (2, true), (3, true)]
            .into_iter()
            .for_each(|(id, is_users)| threads.note_call(id, is_users, 0));
        let mut chosen = |second, positions: &[_]| threads.choose(positions, second * SECOND);
        assert_eq!(chosen(1, &[(1, 1), (2, 1), (3, 1)]), Some(2));
        assert_eq!(chosen(2, &[(1, 2), (2, 1), (3, 2)]), Some(3));
        assert_eq!(chosen(3, &[(1, 3), (2, 1), (3, 2)]), Some(3));
        assert_eq!(chosen(4, &[(1, 4), (2, 1)]), Some(2));
    }
}
