//! What each operation's name means.

use super::format::ChannelType;
use itertools::Itertools;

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
    PortWait,
    /// A request to the proxy for each channel.
    Post {
        copies: Copies,
        signal: bool,
        flush: bool,
    },
}

/// What a port operation copies.
#[derive(Clone, Copy)]
pub enum Copies {
    Nothing,
    Pairs(Role, Role),
    /// One source of packets, once they have come, to every destination.
    Forwarded,
}

/// What one operand must be.
#[derive(Clone, Copy)]
pub struct Role {
    pub place: Place,
    pub packets: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Local,
    /// In a remote buffer that this type of channel reaches.
    Remote(ChannelType),
    /// On every rank of a switch channel.
    Group,
}

/// The sources or the destinations: those that must be there, and what any further ones are.
#[derive(Clone, Copy)]
pub struct OperandList {
    pub first: &'static [Role],
    pub rest: Option<Role>,
}

const LOCAL: Role = Role { place: Place::Local, packets: false };
const REMOTE: Role = Role { place: Place::Remote(ChannelType::Memory), packets: false };
const BY_PORT: Role = Role { place: Place::Remote(ChannelType::Port), packets: false };
const GROUP: Role = Role { place: Place::Group, packets: false };
const LOCAL_PACKETS: Role = Role { packets: true, ..LOCAL };
const REMOTE_PACKETS: Role = Role { packets: true, ..REMOTE };
const PACKETS_BY_PORT: Role = Role { packets: true, ..BY_PORT };
const GROUP_PACKETS: Role = Role { packets: true, ..GROUP };

/// The sources and destinations of `Copies::Forwarded`.
pub const FORWARDED: (OperandList, OperandList) = (only(&[LOCAL_PACKETS]), then(&[PACKETS_BY_PORT], PACKETS_BY_PORT));

const fn only(first: &'static [Role]) -> OperandList {
    OperandList { first, rest: None }
}

const fn then(first: &'static [Role], rest: Role) -> OperandList {
    OperandList { first, rest: Some(rest) }
}

/// With those that use no channel.
const ON_MEMORY: [(&str, Meaning); 24] = {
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
    ]
};

const fn post(copies: Copies, signal: bool, flush: bool) -> Meaning {
    Meaning::Post { copies, signal, flush }
}

/// A port has no relaxed signals. Nor can a copy engine make packets, so `ppkt` sends ones that are already made.
const ON_PORTS: [(&str, Meaning); 10] = [
    ("signal", post(Copies::Nothing, true, false)),
    ("rlxsignal", post(Copies::Nothing, true, false)),
    ("wait", Meaning::PortWait),
    ("rlxwait", Meaning::PortWait),
    ("flush", post(Copies::Nothing, false, true)),
    ("put", post(Copies::Pairs(LOCAL, BY_PORT), false, false)),
    ("pws", post(Copies::Pairs(LOCAL, BY_PORT), true, false)),
    ("pwsf", post(Copies::Pairs(LOCAL, BY_PORT), true, true)),
    ("ppkt", post(Copies::Pairs(LOCAL_PACKETS, PACKETS_BY_PORT), false, false)),
    ("rppkt", post(Copies::Forwarded, false, false)),
];

const ON_SWITCHES: [(&str, Meaning); 3] = [
    ("glres", Meaning::Combine(only(&[GROUP]), only(&[GROUP]))),
    ("gstore", Meaning::Combine(only(&[LOCAL]), only(&[GROUP]))),
    ("gstorepkt", Meaning::Combine(only(&[LOCAL_PACKETS]), only(&[GROUP_PACKETS]))),
];

/// The name, and what it means on this type of channel. Without a type, that of its first table is meant.
pub fn look_up(name: &str, channel_type: Option<ChannelType>) -> Option<(&'static str, Result<Meaning, String>)> {
    let tables =
        [(ChannelType::Memory, &ON_MEMORY[..]), (ChannelType::Port, &ON_PORTS), (ChannelType::Switch, &ON_SWITCHES)];
    let find = |(kind, table): (ChannelType, &[(&'static str, Meaning)])| {
        table.iter().find(|entry| entry.0 == name).map(|&(name, meaning)| (kind, name, meaning))
    };
    let forms: Vec<_> = tables.into_iter().filter_map(find).collect();
    let &(usual, name, _) = forms.first()?;
    let wanted = channel_type.filter(|&kind| kind != ChannelType::None).unwrap_or(usual);
    let meaning = forms.iter().find(|form| form.0 == wanted).map(|form| form.2).ok_or_else(|| {
        format!("its channel_type is {wanted}; it must be {}", forms.iter().map(|form| form.0).join(" or "))
    });
    Some((name, meaning))
}
