//! What can go wrong on a stand-in machine.

use std::time::Duration;

/// Host memory, as one end of a link.
pub const HOST: usize = 32;
/// Any GPU other than the link's other end.
pub const ANY: usize = 33;

#[derive(Clone, Copy, Debug)]
pub enum Via {
    /// Opening a peer's memory, however it is shared. The link leads from the exporter to the importer.
    Import,
    CopyEngine,
    KernelRead,
    KernelWrite,
}

#[derive(Clone, Copy, Debug)]
pub enum Effect {
    /// Writes and copies vanish, flags too, and reads give all ones. A named kernel or collective does nothing.
    Lost,
    /// The same, for what lies at or beyond this offset of the far allocation.
    LostFrom(u64),
    /// All data and packets' payloads are changed; flags are not.
    WrongData,
    /// The same, for the four bytes at this offset of the far allocation, or of a collective's output.
    WrongWord(u64),
    /// A bit of each flag is flipped; data is not changed.
    WrongFlags,
    /// A kernel's flag arrives before the data that it publishes.
    Overtaken,
    /// Bytes a second.
    Rate(u64),
    /// Added to each flag, copy or call.
    Latency(Duration),
    /// The call never returns, or the stream never moves on.
    Hang,
    /// The process dies of SIGSEGV.
    Crash,
    /// The call returns this code. In a kernel or a copy, every later call does.
    Error(u32),
    /// A collective, or a non-blocking communicator's set-up, returns only when its work is done.
    Blocks,
}

#[derive(Clone, Debug)]
pub struct Fault {
    site: String,
    from: usize,
    to: usize,
    effect: Effect,
    after: u64,
    times: u64,
    /// The `unless` clauses, which start its line in the description.
    condition: String,
}

impl Fault {
    /// On data that travels from one GPU to another, whichever of them moves it. GPUs have their machine's numbers.
    pub fn link(from: usize, to: usize, via: Via, effect: Effect) -> Self {
        Self { from, to, ..Self::call(&format!("{via:?}"), effect) }
    }

    /// On a function of a runtime or of the collective library (`cuIpcGetMemHandle`), or on a kernel (`bounce_ll8`).
    pub fn call(name: &str, effect: Effect) -> Self {
        Self { site: name.into(), from: ANY, to: ANY, effect, after: 0, times: u64::MAX, condition: String::new() }
    }

    /// Only where the call is made on this GPU.
    pub fn on(self, gpu: usize) -> Self {
        Self { from: gpu, ..self }
    }

    /// Skips the first calls, copies or accesses, counted over all processes.
    pub fn after(self, occasions: u64) -> Self {
        Self { after: occasions, ..self }
    }

    /// Disables the fault in a process that has this variable with this value.
    pub fn unless(self, name: &str, value: &str) -> Self {
        Self { condition: format!("{}unless {name} {value} ", self.condition), ..self }
    }

    pub fn times(self, times: u64) -> Self {
        Self { times, ..self }
    }

    pub fn once(self) -> Self {
        self.times(1)
    }

    /// `SITE FROM TO EFFECT [AMOUNT [AFTER [TIMES]]]`, where the site is a `Via`, a call or a kernel.
    pub fn parse(text: &str) -> Result<Self, String> {
        let words: Vec<_> = text.split_whitespace().collect();
        let [site, _, _, effect, ..] = words[..] else { return Err("it needs SITE FROM TO EFFECT".into()) };
        let number = |index: usize, default: u64| match words.get(index) {
            Some(word) => word.parse().map_err(|_| format!("{word:?} is not a whole number")),
            None => Ok(default),
        };
        let amount = number(4, 0)?;
        let effect = match effect {
            "Lost" => Effect::Lost,
            "LostFrom" => Effect::LostFrom(amount),
            "WrongData" => Effect::WrongData,
            "WrongWord" => Effect::WrongWord(amount),
            "WrongFlags" => Effect::WrongFlags,
            "Overtaken" => Effect::Overtaken,
            "Rate" if amount == 0 => return Err("a Rate needs its bytes a second".into()),
            "Rate" => Effect::Rate(amount),
            "Latency" => Effect::Latency(Duration::from_nanos(amount)),
            "Hang" => Effect::Hang,
            "Crash" => Effect::Crash,
            "Error" => Effect::Error(amount as u32),
            "Blocks" => Effect::Blocks,
            _ => return Err(format!("{effect:?} is none of the effects in tests/standin/fault.rs")),
        };
        let [from, to] = [number(1, 0)? as usize, number(2, 0)? as usize];
        if words.len() > 7 || from.max(to) > ANY {
            return Err(format!("FROM and TO go up to {ANY}, and at most three numbers follow the effect"));
        }
        Ok(Self { from, to, after: number(5, 0)?, times: number(6, u64::MAX)?, ..Self::call(site, effect) })
    }

    /// Its line in the description that core/machine.cpp reads.
    pub(super) fn line(&self) -> String {
        let Self { site, from, to, effect, after, times, condition } = self;
        let amount = match *effect {
            Effect::LostFrom(amount) | Effect::WrongWord(amount) | Effect::Rate(amount) => amount,
            Effect::Latency(time) => time.as_nanos() as u64,
            Effect::Error(code) => code.into(),
            _ => 0,
        };
        let effect = format!("{effect:?}");
        format!("{condition}fault {site} {from} {to} {} {amount} {after} {times}\n", effect.split('(').next().unwrap())
    }
}
