//! The spelling of endpoints: `cuda:0`, `cpu:3`, `host`, and with a location `cuda:0@node7/rank3#2`.

use crate::model::{DeviceId, Endpoint, Location};
use itertools::Itertools;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use std::borrow::Cow;
use std::convert::Infallible;
use std::fmt;
use std::str::FromStr;

const HOST_MEMORY: &str = "host";
const UNCOUNTED_RANKS: &str = "ranks";

impl fmt::Display for DeviceId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}:{}", self.vendor, self.index)
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Device { id, location: None } => id.fmt(out),
            Self::Device { id, location: Some(location) } => {
                write!(out, "{id}@{}", location.node.iter().chain(&location.tag).join("/"))?;
                location.duplicate.iter().try_for_each(|number| write!(out, "#{number}"))
            }
            Self::Unidentified(name) => name.fmt(out),
            Self::UncountedRanks => out.write_str(UNCOUNTED_RANKS),
            Self::HostMemory => out.write_str(HOST_MEMORY),
        }
    }
}

fn parse_location(text: &str) -> Option<Location> {
    let (name, duplicate) = match text.split_once('#') {
        Some((name, number)) => (name, Some(number.parse().ok()?)),
        None => (text, None),
    };
    let is_rank = name.strip_prefix("rank").is_some_and(|number| number.parse::<u32>().is_ok());
    let (node, tag) = match name.split_once('/') {
        Some((node, tag)) => (Some(node), Some(tag)),
        None if is_rank || name == "pong" || name.contains(':') => (None, Some(name)),
        None => (Some(name), None),
    };
    Some(Location { node: node.map(String::from), tag: tag.map(String::from), duplicate })
}

fn parse_device(text: &str) -> Option<Endpoint> {
    let (device, location) = match text.split_once('@') {
        Some((device, location)) => (device, parse_location(location)?),
        None => (text, Location::default()),
    };
    let (vendor, index) = device.split_once(':')?;
    Some(Endpoint::located(DeviceId { vendor: vendor.parse().ok()?, index: index.parse().ok()? }, location))
}

impl From<&str> for Endpoint {
    /// Any text is a name, and is written back as it was read.
    fn from(text: &str) -> Self {
        match parse_device(text) {
            Some(device) if device.to_string() == text => device,
            _ if text == HOST_MEMORY => Self::HostMemory,
            _ if text == UNCOUNTED_RANKS => Self::UncountedRanks,
            _ => Self::Unidentified(text.into()),
        }
    }
}

impl FromStr for Endpoint {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(text.into())
    }
}

impl JsonSchema for Endpoint {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        String::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        String::json_schema(generator)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_is_written_back_as_it_was_read() {
        let odd = ["rank:3", "CUDA:0", "cuda:01", "cuda:0@", "cuda:0@a#b", "cuda:0@/", "", "<b>"];
        for name in ["host", "cpu:3", "hip:1@pong", "cuda:0@elm#2", "cuda:0@elm/0000:18:00.0"].into_iter().chain(odd) {
            assert_eq!(Endpoint::from(name).to_string(), name);
        }
    }

    #[test]
    fn a_node_is_told_from_what_only_separates_the_gpus_of_one_node() {
        let names =
            ["cuda:0@elm", "cuda:0@elm#2", "cuda:0@elm/rank3", "cuda:0@rank3", "cuda:0@pong", "cuda:0@0000:18:00.0"];
        let on_elm = names.map(|name| Endpoint::from(name).node().map(|node| node == "elm"));
        assert_eq!(on_elm, [Some(true), Some(true), Some(true), None, None, None]);
    }
}
