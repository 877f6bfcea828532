//! What each of a module's stamps does beside reading the clock.

use crate::{Mark, Nanos};

/// Of a staging buffer. A stamp that flushes has a thread for each sample, its own included, and is one warp.
pub(crate) const STAGING_SLOTS: u32 = 32;

/// A clock may treat any of them as `Plain`, if it does so for all of a kind.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Role {
    #[default]
    Plain,
    /// It spends this long between its two readings, so that the host can run ahead.
    Holds(Nanos),
    /// It stages its sample in this slot of its module's staging buffer. That saves the wait for a slot
    /// in the sample buffer, which is a quarter of a stamp's cost.
    Parks(u32),
    /// It flushes this many staged samples into the sample buffer, and then appends its own.
    Carries(u32),
    /// It is a step's last, so what is launched after it lies in no interval.
    Ends,
}

/// About as long as the host needs to launch a step's stamps and ops, one by one.
fn head_start(sites: usize) -> Nanos {
    const LEAST: f64 = 200e3;
    const FOR_EACH_SITE: f64 = 20e3;
    const MOST: f64 = 10e6;
    Nanos((LEAST + FOR_EACH_SITE * sites as f64).min(MOST))
}

/// Both are indexed by site.
pub(crate) fn roles(marks: &[Mark]) -> Vec<Role> {
    let mut staged = 0;
    let role = |(site, mark): (usize, &Mark)| {
        // Two ops share a stamp only if nothing but the first can run since the site before.
        let is_followed =
            matches!(marks.get(site + 1), Some(Mark::Between { closes: Some(_), opens: Some(_) }));
        if is_followed && staged + 1 < STAGING_SLOTS {
            staged += 1;
            return Role::Parks(staged - 1);
        }
        match std::mem::take(&mut staged) {
            0 if *mark == Mark::StepBegin => Role::Holds(head_start(marks.len())),
            0 if *mark == Mark::StepEnd => Role::Ends,
            0 => Role::Plain,
            count => Role::Carries(count),
        }
    };
    marks.iter().enumerate().map(role).collect()
}

#[cfg(test)]
mod tests {
    use super::{Mark, Role, STAGING_SLOTS, roles};

    #[test]
    fn every_staged_sample_is_flushed_before_its_row_of_ops_ends() {
        let op = || Some("op".into());
        for shared in [0, 1, 30, 31, 32, 33, 100] {
            let mut marks = vec![Mark::StepBegin, Mark::Baseline { opens: "op".into() }];
            marks.extend(vec![Mark::Between { closes: op(), opens: op() }; shared]);
            marks.extend([Mark::Between { closes: op(), opens: None }, Mark::StepEnd]);
            let (mut staging, mut buffer, mut claims) = ([0; STAGING_SLOTS as usize - 1], Vec::new(), 0);
            for (site, role) in roles(&marks).into_iter().enumerate() {
                match role {
                    Role::Parks(place) => staging[place as usize] = site,
                    Role::Carries(count) => buffer.extend(staging[..count as usize].iter().chain([&site])),
                    Role::Plain | Role::Holds(_) | Role::Ends => buffer.push(site),
                }
                claims += usize::from(!matches!(role, Role::Parks(_)));
            }
            assert!(buffer.iter().copied().eq(0..marks.len()), "{buffer:?}");
            assert_eq!(claims, 4 + shared / STAGING_SLOTS as usize);
        }
    }
}
