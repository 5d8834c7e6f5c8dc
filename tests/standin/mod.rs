//! Machines with GPUs that do not exist, on which the unmodified binary runs. docs/stand-ins.md describes them.
//!
//! ```ignore
//! let machine = Machine::nvidia(8).with(Fault::link(0, 1, Via::KernelWrite, Effect::Lost));
//! let document = machine.env().measure("latency", 1);
//! ```
//!
//! Dropping a machine fails the test if any process broke a rule of the real runtimes.
#![allow(dead_code, reason = "each test program uses a part")]

mod compile;
mod fault;
mod gpu;
mod machine;
mod nodes;
mod sysfs;
pub mod tree;

#[allow(unused_imports, reason = "each test program uses a part")]
pub use {
    compile::built,
    fault::{ANY, Effect, Fault, HOST, Via},
    gpu::{Gpu, MIB},
    machine::{Call, Fabric, Machine},
    nodes::Nodes,
};

use crate::common::TestEnv;

impl Machine {
    /// Keep the machine for as long as this is in use.
    pub fn env(&self) -> TestEnv {
        self.variables().into_iter().fold(TestEnv::default(), |env, (name, value)| env.with(name, value))
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        let violations = self.take_violations();
        if !violations.is_empty() {
            eprintln!("rules of the GPU runtime were broken: {violations:#?}");
            assert!(std::thread::panicking(), "{}", violations[0]);
        }
    }
}
