//! Plans in a notation short enough to read in a test. A block is a string of operations separated by `;`:
//!
//! - `put i0+2 > 1s0+2 @0/4`: chunks 0 and 1 of the input to rank 1's scratch, as the first of a group of four
//! - `signal 1 2.1`: the first channel to rank 1 and the second to rank 2
//! - `port pws i0 > 1o0` and `port wait 1`: on port channels. A copy takes the first channel to its destination
//! - `glres *i0 > *o0`: on the switch channels that join all ranks' inputs, and their outputs
//! - `barrier 0 4`, `sem_acquire 0`, and `pipeline 64 1: wait 1, nop` with its unit size and chunk count

use serde_json::{Value, json};

const CHANNELS_PER_PEER: usize = 3;

/// `chunks` are the input's, the output's and the scratch's.
pub fn plan<B: AsRef<str>>(collective: &str, chunks: [usize; 3], ranks: &[Vec<B>]) -> Value {
    let gpus: Vec<_> = ranks.iter().enumerate().map(|(id, blocks)| gpu(id, ranks.len(), chunks, blocks)).collect();
    let packets = ranks.iter().flatten().any(|block| block.as_ref().contains("pkt"));
    json!({
        "name": "test", "collective": collective, "protocol": if packets { "LL" } else { "Simple" },
        "inplace": false, "use_double_scratch_buffer": packets, "gpus": gpus,
    })
}

/// Two ranks with the same blocks, in which `R` stands for the rank and `P` for its peer.
pub fn pair(collective: &str, chunks: [usize; 3], blocks: &[&str]) -> Value {
    let rank = |me, peer| blocks.iter().map(|block| block.replace('R', me).replace('P', peer)).collect::<Vec<_>>();
    plan(collective, chunks, &[rank("0", "1"), rank("1", "0")])
}

/// The plan with the values at some JSON pointers replaced or added.
pub fn with<const N: usize>(mut plan: Value, changes: [(&str, Value); N]) -> Value {
    for (pointer, value) in changes {
        let (parent, key) = pointer.rsplit_once('/').unwrap();
        match plan.pointer_mut(parent).unwrap() {
            Value::Array(list) => list[key.parse::<usize>().unwrap()] = value,
            object => object[key] = value,
        }
    }
    plan
}

fn gpu<B: AsRef<str>>(id: usize, ranks: usize, [input, output, scratch]: [usize; 3], blocks: &[B]) -> Value {
    let peers: Vec<_> = (0..CHANNELS_PER_PEER).flat_map(|_| 0..ranks).collect();
    let buffers = (0..ranks).flat_map(|rank| ["i", "o", "s"].map(|kind| json!({"rank": rank, "type": kind})));
    let block = |(id, text): (usize, &B)| {
        let mut lists = Lists { ranks, ..Lists::default() };
        let ops = lists.operations(text.as_ref(), ';');
        json!({
            "id": id, "ops": ops,
            "channels": [
                {"channel_type": "memory", "channel_ids": lists.channels[0]},
                {"channel_type": "port", "channel_ids": lists.channels[1]},
                {"channel_type": "switch", "channel_ids": lists.switches},
            ],
            "remote_buffer_refs": [
                {"access_channel_type": "memory", "remote_buffer_ids": lists.buffers[0]},
                {"access_channel_type": "port", "remote_buffer_ids": lists.buffers[1]},
            ],
        })
    };
    let everyone = json!([{"size": ranks, "ranks": (0..ranks).collect::<Vec<_>>()}]);
    let switch = |kind| json!({"channel_type": "switch", "buffer_type": kind, "rank_groups": everyone});
    json!({
        "id": id, "input_chunks": input, "output_chunks": output, "scratch_chunks": scratch,
        "channels": [
            {"channel_type": "memory", "connected_to": peers}, {"channel_type": "port", "connected_to": peers},
            switch("i"), switch("o"), switch("s"),
        ],
        "remote_buffers": buffers.collect::<Vec<_>>(),
        "semaphores": [{"init_value": 0}, {"init_value": 0}, {"init_value": 2}],
        "threadblocks": blocks.iter().enumerate().map(block).collect::<Vec<_>>(),
    })
}

/// A block's lists, which hold only what it uses, so that its ids differ from the rank's.
#[derive(Default)]
struct Lists {
    ranks: usize,
    /// For memory channels, and for port channels.
    channels: [Vec<usize>; 2],
    buffers: [Vec<usize>; 2],
    switches: Vec<usize>,
    is_on_port: bool,
}

impl Lists {
    fn operations(&mut self, text: &str, separator: char) -> Vec<Value> {
        text.split(separator).map(str::trim).filter(|text| !text.is_empty()).map(|text| self.operation(text)).collect()
    }

    fn operation(&mut self, text: &str) -> Value {
        self.is_on_port = text.starts_with("port ");
        let text = text.trim_start_matches("port ");
        let (text, nested) = text.split_once(':').unwrap_or((text, ""));
        let (name, rest) = text.split_once(' ').unwrap_or((text, ""));
        let numbers = || rest.split_whitespace().map(number).collect::<Vec<_>>();
        let mut operation = match name {
            "nop" => json!({}),
            "barrier" => json!({"barrier_id": numbers()[0], "num_threadblocks": numbers()[1]}),
            "sem_acquire" | "sem_release" => json!({"semaphore_ids": numbers()}),
            "pipeline" => json!({
                "iter_context": {"unit_size": numbers()[0], "num_chunks": numbers()[1]},
                "ops": self.operations(nested, ','),
            }),
            _ if rest.contains('>') => self.transfer(rest),
            _ => json!({"channel_ids": rest.split_whitespace().map(|word| self.channel(word)).collect::<Vec<_>>()}),
        };
        operation["name"] = name.into();
        if self.is_on_port && name != "pipeline" {
            operation["channel_type"] = "port".into();
        }
        operation
    }

    fn channel(&mut self, word: &str) -> usize {
        let (peer, ordinal) = word.split_once('.').unwrap_or((word, "0"));
        position_in(&mut self.channels[usize::from(self.is_on_port)], number(ordinal) * self.ranks + number(peer))
    }

    fn transfer(&mut self, text: &str) -> Value {
        let (text, slice) = text.split_once('@').map_or((text, None), |(text, slice)| (text, slice.split_once('/')));
        let (sources, destinations) = text.split_once('>').unwrap();
        let mut side = |text: &str| text.split_whitespace().map(|word| self.operand(word)).collect::<Vec<_>>();
        let mut operation = json!({"src_buff": side(sources), "dst_buff": side(destinations)});
        if self.is_on_port {
            let peers = destinations.split_whitespace().map(|word| word.split(['i', 'o', 's']).next().unwrap());
            operation["channel_ids"] = peers.map(|peer| self.channel(peer)).collect();
        }
        if let Some((index, count)) = slice {
            operation["tbg_info"] = json!({"tb_id": number(index), "tbg_size": number(count)});
        }
        operation
    }

    fn operand(&mut self, word: &str) -> Value {
        let (word, size) = word.split_once('+').unwrap_or((word, "1"));
        let (rank, index) = word.split_once(['i', 'o', 's']).unwrap();
        let kind = &word[rank.len()..][..1];
        let mut operand = json!({"index": number(index), "size": number(size)});
        if rank.is_empty() {
            operand["type"] = kind.into();
        } else if rank == "*" {
            operand["switch_channel_id"] = position_in(&mut self.switches, "ios".find(kind).unwrap()).into();
        } else {
            let buffers = &mut self.buffers[usize::from(self.is_on_port)];
            operand["buffer_id"] = position_in(buffers, 3 * number(rank) + "ios".find(kind).unwrap()).into();
        }
        operand
    }
}

fn number(word: &str) -> usize {
    word.trim().parse().unwrap_or_else(|_| panic!("{word:?} is not a number"))
}

fn position_in(list: &mut Vec<usize>, id: usize) -> usize {
    list.iter().position(|&listed| listed == id).unwrap_or_else(|| {
        list.push(id);
        list.len() - 1
    })
}
