//! When the last steps ran, for the account of the wall clock.

use std::collections::{BTreeMap, VecDeque};

use hloprof_model::{Device, Ticks};
use hloprof_profile::{DeviceLog, DeviceStep, Profile};

use super::Devices;
use crate::Window;
use crate::watch::Seen;

/// On each device.
const MOST_STEPS: usize = 1 << 16;

#[derive(Default)]
struct OfDevice {
    last: VecDeque<(u32, [Ticks; 2], bool)>,
    forgotten: u64,
}

#[derive(Default)]
pub(crate) struct Steps(BTreeMap<Device, OfDevice>);

impl Steps {
    pub fn push(&mut self, device: Device, module_id: u32, ends: [Ticks; 2], has_probes: bool) {
        let OfDevice { last, forgotten } = self.0.entry(device).or_default();
        if last.len() == MOST_STEPS {
            last.pop_front();
            *forgotten += 1;
        }
        last.push_back((module_id, ends, has_probes));
    }

    pub fn devices(&self) -> impl Iterator<Item = Device> {
        self.0.keys().copied()
    }

    pub fn account(&self, profile: &mut Profile, devices: &Devices, seen: Seen, window: Window) {
        let Seen { mut log, mut span, launched_before } = seen;
        let of_device = |(&device, steps): (&Device, &OfDevice)| {
            let opened = devices.opened(device).ok()?;
            let step = |&(module_id, [began, ended], has_probes): &(u32, [Ticks; 2], bool)| DeviceStep {
                module_id,
                span: opened.info.instant_ns(began)..opened.info.instant_ns(ended),
                has_probes,
            };
            let mut all: Vec<_> = steps.last.iter().map(step).collect();
            all.sort_by_key(|it| it.span.start);
            let log =
                DeviceLog { name: opened.place.name, clock: opened.clock, steps: all, uploads: Vec::new() };
            Some((log, steps.forgotten))
        };
        let (logs, forgotten): (Vec<_>, Vec<_>) = self.0.iter().filter_map(of_device).unzip();
        if let Some((device, &forgotten)) = logs.iter().zip(&forgotten).max_by_key(|it| it.0.steps.len()) {
            let on_host = |step: &DeviceStep| device.clock.on_host(&step.span);
            let steps = device.steps.first().zip(device.steps.last());
            let steps = steps.map(|(first, last)| on_host(first).start..on_host(last).end);
            span.start = span.start.max(steps.as_ref().filter(|_| forgotten > 0).map_or(0, |it| it.start));
            span = window.within(span, steps);
            // The device runs a call only after those that were launched before it.
            for ((_, at), launched) in log.unrecorded.iter_mut().zip(launched_before) {
                let before = launched.checked_sub(forgotten + 1).and_then(|at| device.steps.get(at as usize));
                at.start = at.start.max(before.map_or(0, |it| on_host(it).end));
                at.end = at.end.max(at.start + 1);
            }
        }
        profile.add_wall_clock(&log, &logs, span, window.every);
    }
}
