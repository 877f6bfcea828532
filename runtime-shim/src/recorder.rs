//! Holds the open clocks, and sorts their samples by module and under op names.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};

use crate::placed::{self, Placed};
use crate::role::roles;
use crate::{
    Clock, Device, Error, Launch, Mark, ModuleId, Node, PlacedSample, Plan, ReadBy, Reading, Role, Sample,
    Tag, backend,
};

#[derive(Default)]
struct Registered {
    marks: Vec<Mark>,
    recordings: BTreeMap<Device, Vec<PlacedSample>>,
    /// From its first lean plan on. Which sites can go without a stamp is the same in all its plans.
    lean_plan: Option<Plan>,
    last_sites: BTreeMap<Device, usize>,
    /// The first failure of one of its stamps. The handler keeps it from XLA, so the program goes on.
    failure: Option<Error>,
}

#[derive(Default)]
struct Modules {
    issued: u32,
    by_id: BTreeMap<ModuleId, Registered>,
}

#[derive(Default)]
pub struct Recorder {
    clocks: RwLock<BTreeMap<Device, Arc<dyn Clock>>>,
    modules: Mutex<Modules>,
    /// By site. They are not in `modules`, which a drain holds for long.
    roles: RwLock<BTreeMap<ModuleId, Vec<Role>>>,
    placed: RwLock<BTreeMap<ModuleId, Arc<Placed>>>,
}

impl Recorder {
    pub const fn new() -> Self {
        let modules = Modules { issued: 0, by_id: BTreeMap::new() };
        Self {
            clocks: RwLock::new(BTreeMap::new()),
            modules: Mutex::new(modules),
            roles: RwLock::new(BTreeMap::new()),
            placed: RwLock::new(BTreeMap::new()),
        }
    }

    /// The recorder that the FFI handlers write to.
    pub fn global() -> &'static Self {
        static GLOBAL: Recorder = Recorder::new();
        &GLOBAL
    }

    fn modules(&self) -> MutexGuard<'_, Modules> {
        self.modules.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn clock(&self, device: Device) -> Result<Arc<dyn Clock>, Error> {
        self.clocks
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .get(&device)
            .cloned()
            .ok_or(Error::NotOpen(device))
    }

    /// Makes a device ready for stamps, which cannot allocate. It stays open, as compiled programs
    /// keep its buffer's address.
    pub fn open(&self, device: Device) -> Result<(), Error> {
        if self.clock(device).is_err() {
            self.attach((backend(device.platform).open)(device)?);
        }
        Ok(())
    }

    /// Opens a device with a clock of the caller's, unless it is open.
    pub fn attach(&self, clock: Arc<dyn Clock>) {
        self.clocks
            .write()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(clock.info().device)
            .or_insert(clock);
    }

    /// An id to write into a module's stamps.
    pub fn new_module_id(&self) -> ModuleId {
        let mut modules = self.modules();
        modules.issued += 1;
        ModuleId(modules.issued)
    }

    /// Starts to keep a module's samples. `marks` is indexed by site.
    pub fn register(&self, module: ModuleId, marks: Vec<Mark>) {
        self.roles.write().unwrap_or_else(PoisonError::into_inner).insert(module, roles(&marks));
        self.modules().by_id.insert(module, Registered { marks, ..Registered::default() });
    }

    pub fn is_registered(&self, module: ModuleId) -> bool {
        self.modules().by_id.contains_key(&module)
    }

    pub fn unregister(&self, module: ModuleId) {
        self.modules().by_id.remove(&module);
        self.roles.write().unwrap_or_else(PoisonError::into_inner).remove(&module);
        self.placed.write().unwrap_or_else(PoisonError::into_inner).remove(&module);
    }

    /// Whether every open GPU, of which there is one at least, can follow a [`Plan`].
    pub fn can_place(&self, module: ModuleId) -> bool {
        let clocks = self.clocks.read().unwrap_or_else(PoisonError::into_inner);
        let mut gpus = clocks.iter().filter(|(device, _)| device.platform.is_gpu()).peekable();
        gpus.peek().is_some() && gpus.all(|(_, clock)| clock.node_memory(module).is_some())
    }

    /// It holds at once for the stamps on a stream, and for a graph from when XLA next records that.
    pub fn place(&self, module: ModuleId, plan: Plan) {
        if let Some(registered) = self.modules().by_id.get_mut(&module).filter(|_| plan.is_lean) {
            registered.lean_plan = Some(plan.clone());
        }
        self.placed
            .write()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(module, Arc::new(Placed::new(plan)));
    }

    fn placed(&self, module: ModuleId) -> Option<Arc<Placed>> {
        self.placed.read().unwrap_or_else(PoisonError::into_inner).get(&module).cloned()
    }

    /// `None` if the module has no plan. A site that needs no node has `Some(None)`.
    pub fn node(&self, tag: Tag) -> Option<Option<Node>> {
        self.placed(tag.module)?.nodes.get(tag.site as usize).copied()
    }

    pub(crate) fn note_failure(&self, module: ModuleId, error: Error) {
        if let Some(module) = self.modules().by_id.get_mut(&module) {
            module.failure.get_or_insert(error);
        }
    }

    fn role(&self, device: Device, tag: Tag) -> Role {
        let roles = self.roles.read().unwrap_or_else(PoisonError::into_inner);
        let role = roles.get(&tag.module).and_then(|roles| roles.get(tag.site as usize)).copied();
        role.filter(|role| backend(device.platform).needs_head_start || !matches!(role, Role::Holds(_)))
            .unwrap_or_default()
    }

    /// Runs one stamp. A failure is kept for [`Self::take`].
    ///
    /// # Safety
    /// As for [`Clock::stamp`].
    pub unsafe fn stamp(&self, device: Device, tag: Tag, mut launch: Launch) {
        if let Some(placed) = self.placed(tag.module).filter(|it| it.rests(tag.site as usize)) {
            if placed.plan.can_skip(tag.site as usize) {
                return;
            }
            // The stamp that would release it does not run.
            launch.is_gated = false;
        }
        let role = self.role(device, tag);
        // SAFETY: passed on to the caller.
        if let Err(error) = self.clock(device).and_then(|clock| unsafe { clock.stamp(tag, launch, role) }) {
            self.note_failure(tag.module, error);
        }
    }

    /// Gives the first failure, once every device has had its turn.
    fn on_each(&self, act: impl Fn(Device, &dyn Clock) -> Result<(), Error>) -> Result<(), Error> {
        let clocks = self.clocks.read().unwrap_or_else(PoisonError::into_inner).clone();
        let outcomes: Vec<_> = clocks.iter().map(|(&device, clock)| act(device, &**clock)).collect();
        outcomes.into_iter().collect()
    }

    /// See [`Clock::wait`].
    pub fn wait(&self) -> Result<(), Error> {
        self.on_each(|_, clock| clock.wait())
    }

    /// See [`Clock::shorten_launch_gap`].
    pub fn shorten_launch_gaps(&self) -> Result<(), Error> {
        self.on_each(|_, clock| clock.shorten_launch_gap())
    }

    /// Moves every open device's samples to their modules. A device that fails does not stop the others.
    pub fn collect(&self) -> Result<(), Error> {
        self.collect_from(|_| true)
    }

    pub fn collect_from(&self, is_wanted: impl Fn(Device) -> bool) -> Result<(), Error> {
        self.on_each(|device, clock| if is_wanted(device) { self.drain(device, clock) } else { Ok(()) })
    }

    fn drain(&self, device: Device, clock: &dyn Clock) -> Result<(), Error> {
        // Held across the drain, so that two collectors cannot swap the order of their samples.
        static COLLECTING: Mutex<()> = Mutex::new(());
        let _turn = COLLECTING.lock().unwrap_or_else(PoisonError::into_inner);
        let drained = clock.drain()?;
        let modules = &mut self.modules().by_id;
        for raw in drained.samples {
            let Some(module) = modules.get_mut(&raw.tag.module) else { continue };
            let (site, placement) = placed::site_and_placement(raw.tag.site);
            let Some(mark) = module.marks.get(site) else {
                module.failure = Some(Error::UnknownSite { site: raw.tag.site });
                continue;
            };
            let (samples, last) =
                (module.recordings.entry(device).or_default(), module.last_sites.insert(device, site));
            match &module.lean_plan {
                Some(plan) => {
                    placed::append(samples, (plan, &module.marks), last, (site, placement, raw.reading))
                }
                None => {
                    let sample = Sample { mark: mark.clone(), reading: raw.reading };
                    samples.push(PlacedSample { sample, read_by: ReadBy::Own(placement) });
                }
            }
        }
        for module in modules.values_mut().filter(|_| drained.dropped > 0) {
            let gap = Sample { mark: Mark::Gap { dropped: drained.dropped }, reading: Reading::default() };
            module.recordings.entry(device).or_default().push(gap.into());
        }
        Ok(())
    }

    /// Hands over what was collected for a module since the last call.
    pub fn take(&self, module: ModuleId) -> Result<BTreeMap<Device, Vec<Sample>>, Error> {
        let plain =
            |(device, all): (_, Vec<PlacedSample>)| (device, all.into_iter().map(|it| it.sample).collect());
        Ok(self.take_placed(module)?.into_iter().map(plain).collect())
    }

    /// The same for a module that may have a plan.
    pub fn take_placed(&self, module: ModuleId) -> Result<BTreeMap<Device, Vec<PlacedSample>>, Error> {
        let mut modules = self.modules();
        let Some(module) = modules.by_id.get_mut(&module) else { return Ok(BTreeMap::new()) };
        let recordings = std::mem::take(&mut module.recordings);
        // A graph that was captured without a stamp stays so; the failure is therefore never cleared.
        module.failure.clone().map_or(Ok(recordings), Err)
    }
}
