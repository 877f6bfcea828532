//! Drives sessions with a fake host on a simulated GPU. None of it needs JAX.

mod children;
mod failures;
mod fake;
mod placing;
mod probes;
mod properties;
mod replay;
mod set_up;
mod windows;
