//! The GPU code that `kernels/build` made, embedded.

/// Module, target and code.
static BUILT: &[(&str, &str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/gpu_code.rs"));

/// The one target whose kernels wait for the launch before them, and so may start early.
pub const EARLY_STARTING: &str = "ptx90";

pub fn find(module: &str, target: &str) -> Option<&'static [u8]> {
    BUILT.iter().find(|built| (built.0, built.1) == (module, target)).map(|built| built.2)
}
