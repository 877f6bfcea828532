//! A host that logs what it is asked, and fails where a test tells it to.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hlo_parser::Module;
use hloprof_profile::Place;
use hloprof_runtime_shim::Recorder;
use hloprof_session::{
    Call, Carrier, Devices, Error, ErrorKind, Host, Memory, ProgramInfo, Progress, Result, Signature, Values,
};
use parking_lot::Mutex;

use super::gpu::{DEVICE, Gpu, Work};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Plain,
    Stamps,
    Probes,
    Split,
}

/// What a session has asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Describe,
    OpenDevices,
    FinalModule,
    WithoutDonation,
    Request { carrier: Carrier, donates: bool },
    Compile(Kind),
    Memory,
    Remember,
    Launch(Kind),
    Wait(Kind),
}

#[derive(Clone)]
pub struct Executable {
    pub info: ProgramInfo,
    pub text: String,
}

pub struct Build {
    pub kind: Kind,
    text: String,
    work: Vec<Work>,
}

/// An array that a program reads. Its result is the same number.
pub struct Argument {
    pub value: u64,
    /// How many steps have begun on it.
    pub uses: Mutex<u32>,
}

impl Argument {
    pub fn new(value: u64) -> Arc<Self> {
        Arc::new(Self { value, uses: Mutex::default() })
    }
}

/// Sees each event first, and may make it fail.
pub type Script = Arc<dyn Fn(Event) -> Option<ErrorKind> + Send + Sync>;

pub struct Machine {
    pub gpu: Arc<Gpu>,
    pub devices: &'static Devices,
    recorder: &'static Recorder,
    pub log: Mutex<Vec<Event>>,
    pub warnings: Mutex<Vec<String>>,
    pub script: Mutex<Script>,
    pub now: Mutex<Instant>,
    pub compile_time: Mutex<Duration>,
    pub keeps_donation: Mutex<bool>,
    /// XLA rejects any text that has it.
    pub poison: Mutex<Option<&'static str>>,
    pub key: Mutex<u64>,
    /// By program and key: the build, and whether its calls are counted.
    pub fast_path: Mutex<HashMap<(usize, u64), Entry>>,
}

pub type Entry = (Option<Arc<Build>>, bool);

#[derive(Clone)]
pub struct Fake(pub Arc<Machine>);

impl std::ops::Deref for Fake {
    type Target = Machine;

    fn deref(&self) -> &Machine {
        &self.0
    }
}

impl Fake {
    pub fn new() -> Self {
        let (gpu, recorder) = (Arc::new(Gpu::default()), &*Box::leak(Box::new(Recorder::new())));
        recorder.attach(gpu.clone());
        Self(Arc::new(Machine {
            gpu,
            devices: Box::leak(Box::new(Devices::new(recorder))),
            recorder,
            log: Mutex::default(),
            warnings: Mutex::default(),
            script: Mutex::new(Arc::new(|_| None)),
            now: Mutex::new(Instant::now()),
            compile_time: Mutex::new(Duration::from_secs(1)),
            keeps_donation: Mutex::new(true),
            poison: Mutex::default(),
            key: Mutex::default(),
            fast_path: Mutex::default(),
        }))
    }

    pub fn follow(&self, script: impl Fn(Event) -> Option<ErrorKind> + Send + Sync + 'static) {
        *self.script.lock() = Arc::new(script);
    }

    pub fn fail_each(&self, failing: Event, kind: ErrorKind) {
        self.follow(move |event| (event == failing).then_some(kind));
    }

    pub fn count(&self, wanted: Event) -> usize {
        self.log.lock().iter().filter(|&&event| event == wanted).count()
    }

    pub fn launches(&self) -> Vec<Kind> {
        let launched = |event: &Event| if let Event::Launch(kind) = *event { Some(kind) } else { None };
        self.log.lock().iter().filter_map(launched).collect()
    }

    fn begin(&self, event: Event) -> Result<()> {
        self.log.lock().push(event);
        let script = self.script.lock().clone();
        script(event)
            .map_or(Ok(()), |kind| Err(Error { kind, ..Error::new(format!("{event:?} went wrong")) }))
    }
}

impl Host for Fake {
    type Executable = Arc<Executable>;
    type Final = String;
    type Proto = Vec<u8>;
    type Request = ();
    type Build = Arc<Build>;
    type Arguments = Arc<Argument>;
    type Results = (u64, Kind);
    type Remembered = (Arc<Executable>, u64);
    type Tracer = ();

    fn describe(&self, executable: &Self::Executable) -> Result<ProgramInfo> {
        self.begin(Event::Describe).map(|()| executable.info.clone())
    }

    fn operations(&self, _: &Self::Executable) -> Result<Vec<String>> {
        Ok(vec!["stablehlo.sine".to_owned()])
    }

    fn fingerprint(&self, executable: &Self::Executable) -> Result<i64> {
        Ok(hlo_parser::hash_name(&executable.text) as i64)
    }

    fn open_devices(&self, _: &Self::Executable) -> Result<()> {
        self.begin(Event::OpenDevices)?;
        self.devices.open(DEVICE, Place { name: DEVICE.to_string(), ..Place::default() })
    }

    fn source_lines(&self, _: &str) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn final_module(&self, executable: &Self::Executable) -> Result<String> {
        self.begin(Event::FinalModule).map(|()| executable.text.clone())
    }

    fn contents(&self, module: &String) -> Result<(String, Vec<u8>)> {
        Ok((module.clone(), Vec::new()))
    }

    fn wrapped_ops(&self, _: &String) -> Result<HashMap<String, String>> {
        unreachable!("no program has an async op")
    }

    fn keeps_donation(&self) -> Result<bool> {
        Ok(*self.keeps_donation.lock())
    }

    fn without_donation(&self, module: &String) -> Result<String> {
        self.begin(Event::WithoutDonation).map(|()| module.replace(super::DONATION, ""))
    }

    fn request(&self, _: &String, carrier: Carrier, donates: bool) -> Result<()> {
        self.begin(Event::Request { carrier, donates })
    }

    fn standalone(&self, _: &Signature, _: Option<&()>) -> Result<((), Self::Executable)> {
        Ok(((), Arc::new(super::executable("standalone", 64))))
    }

    fn compile(&self, (): &(), text: &str) -> Result<Self::Build> {
        let kinds = [("\"probe\"", Kind::Probes), ("\"split\"", Kind::Split), ("\"stamp\"", Kind::Stamps)];
        let kind = kinds.iter().find(|(mode, _)| text.contains(mode)).map_or(Kind::Plain, |it| it.1);
        self.begin(Event::Compile(kind))?;
        *self.now.lock() += *self.compile_time.lock();
        self.gpu.nodes.lock().clear();
        if self.poison.lock().is_some_and(|poison| text.contains(poison)) {
            return Err(Error::new("XLA rejects it"));
        }
        Ok(Arc::new(Build { kind, text: text.to_owned(), work: Work::of(&Module::parse(text)?) }))
    }

    fn compiled_text(&self, build: &Self::Build) -> Result<String> {
        Ok(build.text.clone())
    }

    fn memory(&self, _: &Self::Build) -> Result<Option<Memory>> {
        self.begin(Event::Memory).map(|()| None)
    }

    fn load(&self, _: &Self::Executable, _: &Values) -> Result<Self::Arguments> {
        Ok(Argument::new(0))
    }

    /// Memory runs out before a step begins. Any other failure comes in the middle of it.
    fn launch(&self, call: &Call<Self>, build: Option<&Self::Build>) -> Result<Self::Results> {
        let kind = build.map_or(Kind::Plain, |build| build.kind);
        let begun = self.begin(Event::Launch(kind));
        if !begun.as_ref().is_err_and(|error| error.kind == ErrorKind::OutOfMemory) {
            *call.arguments.uses.lock() += 1;
        }
        begun?;
        build.inspect(|build| self.gpu.run(&build.work, self.recorder));
        Ok((call.arguments.value, kind))
    }

    fn wait(&self, (_, kind): &Self::Results, _: Option<Duration>) -> Result<bool> {
        self.begin(Event::Wait(*kind)).map(|()| true)
    }

    fn wait_for_builds(&self) -> Result<()> {
        Ok(())
    }

    fn has_pending_steps(&self) -> Result<bool> {
        Ok(false)
    }

    fn wait_for_arrays(&self) -> Result<()> {
        Ok(())
    }

    fn can_repeat(&self, call: &Call<Self>) -> Result<bool> {
        Ok(!call.executable.info.donates || *call.arguments.uses.lock() == 0)
    }

    fn remember(&self, call: &Call<Self>, _: bool) -> Result<Self::Remembered> {
        self.begin(Event::Remember).map(|()| (call.executable.clone(), call.arguments.value))
    }

    fn recall(&self, (executable, value): &Self::Remembered) -> Result<Option<Call<Self>>> {
        Ok(Some(Call { executable: executable.clone(), arguments: Argument::new(*value) }))
    }

    fn set_key(&self, key: u64) -> Result<()> {
        *self.key.lock() = key;
        Ok(())
    }

    fn forget_keys(&self) -> Result<()> {
        self.fast_path.lock().clear();
        Ok(())
    }

    fn start_tracer(&self) -> Result<()> {
        Err(Error::new("another trace is running"))
    }

    fn stop_tracer(&self, (): ()) -> Result<Vec<u8>> {
        unreachable!("no tracer starts")
    }

    fn warn(&self, warning: &str) {
        self.warnings.lock().push(warning.to_owned());
    }

    fn progress(&self, _: &str, _: &str) -> Progress {
        Box::new(|_| ())
    }

    fn now(&self) -> Instant {
        *self.now.lock()
    }
}
