//! The GPU code that `kernels/build` made, embedded.

use std::ops::Range;

/// A module's name, where each target's code lies in its archive, and that archive, compressed.
type Archive = (&'static str, &'static [(&'static str, Range<usize>)], &'static [u8]);

static BUILT: &[Archive] = include!(concat!(env!("OUT_DIR"), "/gpu_code.rs"));

/// The one target whose kernels wait for the launch before them, as programmatic dependent launch needs.
pub const DEPENDENT_LAUNCH_TARGET: &str = "sm_90";

pub fn has_target(target: &str) -> bool {
    BUILT.iter().flat_map(|archive| archive.1).any(|(built, _)| *built == target)
}

pub fn find(module: &str, target: &str) -> Option<Vec<u8>> {
    BUILT.iter().filter(|archive| archive.0 == module).find_map(|(_, targets, compressed)| {
        let (_, range) = targets.iter().find(|(built, _)| *built == target)?;
        Some(zstd::decode_all(*compressed).expect("the build script compressed it")[range.clone()].to_vec())
    })
}
