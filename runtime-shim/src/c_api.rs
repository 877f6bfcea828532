//! The functions of `include/hloprof.h`, which documents them.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;

use crate::clock::median;
use crate::{Device, DeviceInfo, Mark, ModuleId, Platform, Recorder, Sample, site_listing};

#[repr(C)]
struct CSample {
    kind: i32,
    platform: i32,
    ordinal: u32,
    in_graph: u32,
    closes: *const c_char,
    opens: *const c_char,
    enter_ns: u64,
    leave_ns: u64,
    run: u64,
    dropped: u64,
}

type Visitor = unsafe extern "C" fn(*const CSample, *mut c_void);
type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

fn status(call: impl FnOnce() -> Outcome) -> c_int {
    let outcome =
        catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|_| Err("bug in hloprof: a panic".into()));
    outcome
        .map_err(|error| LAST_ERROR.set(CString::new(error.to_string()).unwrap_or_default()))
        .map_or(-1, |()| 0)
}

fn device(platform: i32, ordinal: u32) -> Outcome<Device> {
    let known = usize::try_from(platform).ok().and_then(Platform::from_repr);
    Ok(Device { platform: known.ok_or_else(|| format!("there is no platform {platform}"))?, ordinal })
}

#[unsafe(no_mangle)]
extern "C" fn hloprof_last_error() -> *const c_char {
    LAST_ERROR.with_borrow(|message| message.as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn hloprof_handler(platform: i32) -> *mut c_void {
    device(platform, 0).map_or(ptr::null_mut(), |device| crate::handler(device.platform))
}

#[unsafe(no_mangle)]
extern "C" fn hloprof_stream_handler(platform: i32) -> *mut c_void {
    device(platform, 0).map_or(ptr::null_mut(), |device| crate::stream_handler(device.platform))
}

#[unsafe(no_mangle)]
extern "C" fn hloprof_open(platform: i32, ordinal: u32) -> c_int {
    status(|| Ok(Recorder::global().open(device(platform, ordinal)?)?))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hloprof_register(module: u32, site_map: *const c_char) -> c_int {
    status(|| {
        if site_map.is_null() {
            return Err("the site map is NULL".into());
        }
        // SAFETY: the caller passes a C string.
        let listing = unsafe { CStr::from_ptr(site_map) }.to_string_lossy();
        Recorder::global().register(ModuleId(module), site_listing::marks(&listing)?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn hloprof_unregister(module: u32) {
    Recorder::global().unregister(ModuleId(module));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hloprof_read(module: u32, visitor: Option<Visitor>, context: *mut c_void) -> c_int {
    status(|| {
        let (recorder, visitor) = (Recorder::global(), visitor.ok_or("the visitor is NULL")?);
        if !recorder.is_registered(ModuleId(module)) {
            return Err(
                format!("module {module} is not registered. Call hloprof_register before it runs").into()
            );
        }
        recorder.collect()?;
        for (device, samples) in recorder.take(ModuleId(module))? {
            let info = recorder.clock(device)?.info();
            for sample in &samples {
                // SAFETY: the caller passes a function of this type, and the context that it expects.
                show(sample, &info, |shown| unsafe { visitor(shown, context) });
            }
        }
        Ok(())
    })
}

fn show(Sample { mark, reading }: &Sample, info: &DeviceInfo, visit: impl FnOnce(&CSample)) {
    let (kind, dropped) = match mark {
        Mark::StepBegin => (0, 0),
        Mark::StepEnd => (1, 0),
        Mark::Between { .. } => (2, 0),
        Mark::Baseline { .. } | Mark::LateBaseline => (3, 0),
        Mark::Gap { dropped } => (4, *dropped),
    };
    let names = mark.closes_and_opens().map(|name| CString::new(name?).ok());
    let [closes, opens] = names.each_ref().map(|name| name.as_deref().map_or(ptr::null(), CStr::as_ptr));
    visit(&CSample {
        kind,
        platform: info.device.platform as i32,
        ordinal: info.device.ordinal,
        in_graph: reading.in_graph.into(),
        closes,
        opens,
        enter_ns: info.instant_ns(reading.enter),
        leave_ns: info.instant_ns(reading.leave),
        run: reading.run,
        dropped,
    });
}

#[unsafe(no_mangle)]
extern "C" fn hloprof_empty_interval(
    platform: i32,
    ordinal: u32,
    in_graph: u32,
    nanos: Option<&mut f64>,
) -> c_int {
    status(|| {
        let (clock, nanos) =
            (Recorder::global().clock(device(platform, ordinal)?)?, nanos.ok_or("nanos is NULL")?);
        let measured = clock.calibrate()?;
        let intervals = if in_graph == 0 { measured.outside_graph } else { measured.in_graph };
        *nanos = median(&*clock, intervals).ok_or("the device runs no stamp in a graph")?.0;
        Ok(())
    })
}
