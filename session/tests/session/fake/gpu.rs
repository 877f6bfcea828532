//! A GPU on which each op takes a known time. Stamps take none, unless it is given [`Habits`].

use std::collections::HashMap;

use hlo_parser::{Instruction, Module};
use hloprof_instrument::STAMP_TARGET;
use hloprof_runtime_shim::{
    Clock, Device, DeviceInfo, Drained, EmptyIntervals, Error, Launch, ModuleId, Nanos, Node, NodeMemory,
    Placement, Platform, RawSample, Reading, Recorder, Role, Tag, Ticks,
};
use parking_lot::Mutex;

pub const DEVICE: Device = Device { platform: Platform::Cuda, ordinal: 0 };
pub const KERNEL_US: f64 = 10.0;
pub const SINE_US: f64 = 30.0;

const IN_LINE_NANOS: u64 = 700;
const OVERLAPPED_NANOS: u64 = 500;

/// What `Recorder::node` gave, by module and site.
type Recorded = HashMap<(ModuleId, u32), Option<Option<Node>>>;

/// What makes stamps hard on a real GPU.
#[derive(Clone, Copy, Default)]
pub struct Habits {
    pub has_nodes: bool,
    /// A kernel of this length beats the side stamp before it, which then waits for half of it.
    pub greedy_nanos: Option<u64>,
    /// What it takes to wait for a side branch.
    pub join_nanos: u64,
    /// The pause after a graph's first node.
    pub start_nanos: u64,
    /// By how much a node's launch gap exceeds the calibration's.
    pub gap_nanos: u64,
    pub coarse_bits: u32,
}

#[derive(Default)]
pub struct Gpu {
    pub habits: Mutex<Option<Habits>>,
    /// What graphs hold, until the next compile.
    pub nodes: Mutex<Recorded>,
    pub last_step_nanos: Mutex<u64>,
    /// What the next kernel waits before it starts.
    pub stall_nanos: Mutex<u64>,
    now: Mutex<u64>,
    pub buffer: Mutex<Drained>,
}

/// The module of a build, as what it has the device do.
pub enum Work {
    Stamp(Tag),
    Kernel { nanos: u64 },
}

impl Work {
    pub fn of(module: &Module) -> Vec<Self> {
        module.entry().instructions().filter_map(Self::of_op).collect()
    }

    fn of_op(op: Instruction<'_>) -> Option<Self> {
        if op.attribute("custom_call_target").is_some_and(|target| target.contains(STAMP_TARGET)) {
            let words = op.attribute("backend_config")?.split("= ").skip(1);
            let mut numbers = words.filter_map(|word| word.split(' ').next()?.parse().ok());
            return Some(Self::Stamp(Tag { module: ModuleId(numbers.next()?), site: numbers.next()? }));
        }
        let sines = op.fused_computation()?.instructions().filter(|op| op.opcode() == "sine");
        let sines_us: f64 =
            sines.map(|op| SINE_US * op.shape().unwrap().element_count().unwrap() as f64 / 64.0).sum();
        let kernel_us = KERNEL_US * op.shape()?.element_count()? as f64 / 64.0;
        Some(Self::Kernel { nanos: (1e3 * (kernel_us + sines_us)) as u64 })
    }
}

impl Gpu {
    pub fn run(&self, work: &[Work], recorder: &Recorder) {
        let (mut now, habits) = (self.now.lock(), *self.habits.lock());
        // Steps meet the timer at any phase.
        *now += habits.map_or(0, |_| now.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 52);
        let (began, mut side_end) = (*now, 0);
        let mut pause = habits.map_or(0, |it| it.start_nanos);
        for (index, item) in work.iter().enumerate() {
            match *item {
                Work::Kernel { nanos } => *now += nanos + std::mem::take(&mut *self.stall_nanos.lock()),
                Work::Stamp(mut tag) => {
                    let mut nodes = self.nodes.lock();
                    let recorded = *nodes.entry((tag.module, tag.site)).or_insert_with(|| recorder.node(tag));
                    let at = match (habits, recorded) {
                        (_, Some(None)) => continue,
                        (Some(habits), Some(Some(node))) => {
                            tag.site = node.marked_site;
                            habits.run_node(node, work.get(index + 1), &mut now, &mut side_end)
                        }
                        _ => {
                            *now += habits.map_or(0, |_| IN_LINE_NANOS);
                            *now
                        }
                    };
                    let bits = habits.map_or(0, |it| it.coarse_bits);
                    let enter = Ticks(at >> bits << bits);
                    let reading = Reading { enter, leave: enter, in_graph: true, ..Reading::default() };
                    self.buffer.lock().samples.push(RawSample { tag, reading });
                    *now += std::mem::take(&mut pause);
                }
            }
        }
        *self.last_step_nanos.lock() = *now - began;
    }
}

impl Habits {
    /// Gives the time at which it reads the clock.
    fn run_node(self, node: Node, next: Option<&Work>, now: &mut u64, side_end: &mut u64) -> u64 {
        if node.placement == Placement::Side {
            let is_beaten = |&greedy: &u64| matches!(next, Some(&Work::Kernel { nanos }) if nanos == greedy);
            *side_end = (*now
                + IN_LINE_NANOS
                + self.gap_nanos
                + self.greedy_nanos.filter(is_beaten).unwrap_or(0) / 2)
                .max(*side_end);
            return *side_end;
        }
        *now += OVERLAPPED_NANOS + self.gap_nanos + node.after.map_or(0, |_| self.join_nanos);
        *now
    }
}

impl Clock for Gpu {
    fn info(&self) -> DeviceInfo {
        DeviceInfo {
            device: DEVICE,
            model: "simulated".to_owned(),
            pci_bus_id: None,
            tick: Nanos(1.0),
            peak_bytes_per_us: None,
            cache_bytes: None,
            cores: None,
        }
    }

    fn describe(&self) -> String {
        "simulated".to_owned()
    }

    #[allow(unsafe_code)]
    unsafe fn stamp(&self, _: Tag, _: Launch, _: Role) -> Result<(), Error> {
        unreachable!("`run` takes the place of XLA's handlers")
    }

    fn node_memory(&self, _: ModuleId) -> Option<NodeMemory> {
        self.habits.lock().filter(|it| it.has_nodes).map(|_| NodeMemory::default())
    }

    fn drain(&self) -> Result<Drained, Error> {
        Ok(std::mem::take(&mut self.buffer.lock()))
    }

    fn series(&self, _: Nanos, _: usize) -> Result<Vec<RawSample>, Error> {
        Ok(Vec::new())
    }

    fn calibrate(&self) -> Result<EmptyIntervals, Error> {
        let (nanos, bits) = self.habits.lock().map_or((0, 0), |it| (IN_LINE_NANOS, it.coarse_bits));
        let empty =
            |nanos: u64| (0..256).map(|it| Ticks(((it << bits >> 8) + nanos) >> bits << bits)).collect();
        Ok(EmptyIntervals {
            timer_step: Ticks(1 << bits),
            in_graph: empty(nanos),
            outside_graph: empty(2 * nanos),
        })
    }
}
