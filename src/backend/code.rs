//! The GPU code that `kernels/build` made, embedded.

/// Module, target and code.
static BUILT: &[(&str, &str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/gpu_code.rs"));

/// The one target whose kernels wait for the launch before them, as programmatic dependent launch needs.
pub const DEPENDENT_LAUNCH_TARGET: &str = "ptx90";

pub fn find(module: &str, target: &str) -> Option<&'static [u8]> {
    BUILT.iter().find(|built| (built.0, built.1) == (module, target)).map(|built| built.2)
}
