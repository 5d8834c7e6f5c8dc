//! What each operation's name means.

use super::format::ChannelType;

#[derive(Clone, Copy)]
pub enum Meaning {
    SyncBlock,
    Barrier,
    Signal {
        relaxed: bool,
    },
    Wait {
        relaxed: bool,
    },
    Release,
    Acquire,
    Pipeline,
    /// Source k goes to destination k.
    Pairs(Role, Role),
    /// All sources, reduced, go to every destination.
    Combine(OperandList, OperandList),
    Needs(ChannelType),
}

/// What one operand must be.
#[derive(Clone, Copy)]
pub struct Role {
    pub remote: bool,
    pub packets: bool,
}

/// The sources or the destinations: those that must be there, and what any further ones are.
#[derive(Clone, Copy)]
pub struct OperandList {
    pub first: &'static [Role],
    pub rest: Option<Role>,
}

const LOCAL: Role = Role { remote: false, packets: false };
const REMOTE: Role = Role { remote: true, packets: false };
const LOCAL_PACKETS: Role = Role { remote: false, packets: true };
const REMOTE_PACKETS: Role = Role { remote: true, packets: true };

const fn only(first: &'static [Role]) -> OperandList {
    OperandList { first, rest: None }
}

const fn then(first: &'static [Role], rest: Role) -> OperandList {
    OperandList { first, rest: Some(rest) }
}

const OPERATIONS: [(&str, Meaning); 30] = {
    use Meaning::*;
    [
        ("nop", SyncBlock),
        ("barrier", Barrier),
        ("signal", Signal { relaxed: false }),
        ("wait", Wait { relaxed: false }),
        ("rlxsignal", Signal { relaxed: true }),
        ("rlxwait", Wait { relaxed: true }),
        ("sem_release", Release),
        ("sem_acquire", Acquire),
        ("pipeline", Pipeline),
        ("put", Pairs(LOCAL, REMOTE)),
        ("get", Pairs(REMOTE, LOCAL)),
        ("ppkt", Pairs(LOCAL, REMOTE_PACKETS)),
        ("copy", Combine(only(&[LOCAL]), only(&[LOCAL]))),
        ("re", Combine(then(&[LOCAL], LOCAL), only(&[LOCAL]))),
        ("res", Combine(then(&[LOCAL], LOCAL), then(&[LOCAL], REMOTE))),
        ("rre", Combine(then(&[LOCAL], REMOTE), only(&[LOCAL]))),
        ("rres", Combine(then(&[LOCAL], REMOTE), then(&[LOCAL], REMOTE))),
        ("cpkt", Combine(only(&[LOCAL]), only(&[LOCAL_PACKETS]))),
        ("upkt", Combine(only(&[LOCAL_PACKETS]), only(&[LOCAL]))),
        ("rppkt", Combine(only(&[LOCAL_PACKETS]), then(&[REMOTE_PACKETS], REMOTE_PACKETS))),
        ("repkt", Combine(then(&[LOCAL], LOCAL_PACKETS), only(&[LOCAL]))),
        ("respkt", Combine(then(&[LOCAL], LOCAL_PACKETS), then(&[LOCAL], REMOTE_PACKETS))),
        ("recpkt", Combine(then(&[LOCAL], LOCAL_PACKETS), only(&[LOCAL, LOCAL_PACKETS]))),
        ("recspkt", Combine(then(&[LOCAL], LOCAL_PACKETS), then(&[LOCAL, LOCAL_PACKETS], REMOTE_PACKETS))),
        ("pws", Needs(ChannelType::Port)),
        ("pwsf", Needs(ChannelType::Port)),
        ("flush", Needs(ChannelType::Port)),
        ("glres", Needs(ChannelType::Switch)),
        ("gstore", Needs(ChannelType::Switch)),
        ("gstorepkt", Needs(ChannelType::Switch)),
    ]
};

pub fn look_up(name: &str) -> Option<(&'static str, Meaning)> {
    OPERATIONS.into_iter().find(|&(known, _)| known == name)
}

/// Refuses the channel types that need a CPU proxy or an NVSwitch's multicast.
pub fn require_memory(channel_type: ChannelType) -> Result<(), String> {
    match channel_type {
        ChannelType::Memory | ChannelType::None => Ok(()),
        other => Err(unsupported(other)),
    }
}

pub fn unsupported(channel_type: ChannelType) -> String {
    format!("{channel_type} channels are not supported; p2pbench runs plans on memory channels")
}
