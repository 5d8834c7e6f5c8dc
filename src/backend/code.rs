//! The GPU code that `kernels/build` made, embedded.

use flate2::read::DeflateDecoder;
use std::io::Read;

/// Module, target and deflated code.
static BUILT: &[(&str, &str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/gpu_code.rs"));

/// The one target whose kernels wait for the launch before them, as programmatic dependent launch needs.
pub const DEPENDENT_LAUNCH_TARGET: &str = "sm_90";

pub fn find(module: &str, target: &str) -> Option<Vec<u8>> {
    let (_, _, deflated) = BUILT.iter().find(|built| (built.0, built.1) == (module, target))?;
    let mut code = Vec::new();
    DeflateDecoder::new(*deflated).read_to_end(&mut code).expect("the build script deflated it");
    Some(code)
}
