//! The values that rank 0 keeps, and which clients are to be told of each. It touches no socket.

use super::wire::{self, Notification, Request};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

/// A connection's number.
pub type ClientId = usize;
/// A frame, shared by all to whom it is sent.
pub type Frame = Rc<[u8]>;

#[derive(Default)]
struct Entry {
    /// By writer, ready to send.
    values: HashMap<usize, Frame>,
    subscribers: HashSet<ClientId>,
    /// The clients that wait for a number of writers, by that number.
    counting: BTreeMap<usize, Vec<ClientId>>,
}

#[derive(Default)]
pub struct Entries {
    by_key: BTreeMap<String, Entry>,
    subscriptions: HashMap<ClientId, HashSet<String>>,
    /// What is to be sent.
    pub notifications: Vec<(ClientId, Frame)>,
}

impl Entries {
    pub fn serve(&mut self, client: ClientId, request: Request, body: &[u8]) {
        match request {
            Request::Set { key, writer } => self.set(key, writer, body),
            Request::SetIfAbsent { key } if self.has(&key) => {}
            Request::SetIfAbsent { key } => self.set(key, 0, body),
            Request::Delete { key, writer } => self.delete(&key, writer),
            Request::Subscribe { key } => {
                let entry = self.by_key.entry(key.clone()).or_default();
                entry.subscribers.insert(client);
                self.notifications.extend(entry.values.values().map(|frame| (client, frame.clone())));
                self.subscriptions.entry(client).or_default().insert(key);
            }
            Request::Unsubscribe { key } => {
                self.subscriptions.entry(client).or_default().remove(&key);
                self.prune(&key, |entry| _ = entry.subscribers.remove(&client));
            }
            Request::Count { key, writers } => {
                self.by_key.entry(key.clone()).or_default().counting.entry(writers).or_default().push(client);
                self.tell_if_complete(key);
            }
            // The range holds the keys that begin with `PREFIX/`, since `0` is the character after `/`.
            Request::Clear { prefix } => {
                self.by_key.extract_if(format!("{prefix}/")..format!("{prefix}0"), |_, _| true).for_each(drop);
            }
        }
    }

    pub fn has(&self, key: &str) -> bool {
        self.by_key.get(key).is_some_and(|entry| !entry.values.is_empty())
    }

    pub fn set(&mut self, key: String, writer: usize, body: &[u8]) {
        let frame: Frame = wire::frame(&Notification::Value { key: key.clone(), writer }, body).into();
        let entry = self.by_key.entry(key.clone()).or_default();
        self.notifications.extend(entry.subscribers.iter().map(|&subscriber| (subscriber, frame.clone())));
        entry.values.insert(writer, frame);
        self.tell_if_complete(key);
    }

    pub fn delete(&mut self, key: &str, writer: usize) {
        self.prune(key, |entry| _ = entry.values.remove(&writer));
    }

    /// Ends a client's subscriptions. Its values stay.
    pub fn forget(&mut self, client: ClientId) {
        for key in self.subscriptions.remove(&client).unwrap_or_default() {
            self.prune(&key, |entry| _ = entry.subscribers.remove(&client));
        }
    }

    fn tell_if_complete(&mut self, key: String) {
        let entry = self.by_key.get_mut(&key).expect("it was just made");
        let waiting: Vec<_> = entry.counting.extract_if(..=entry.values.len(), |_, _| true).collect();
        if !waiting.is_empty() {
            let notification: Frame = wire::frame(&Notification::Complete { key }, &[]).into();
            self.notifications
                .extend(waiting.into_iter().flat_map(|(_, clients)| clients).map(|it| (it, notification.clone())));
        }
    }

    /// Removes an entry that `take_from` leaves empty, so that a long job keeps only its latest values.
    fn prune(&mut self, key: &str, take_from: impl FnOnce(&mut Entry)) {
        let Some(entry) = self.by_key.get_mut(key) else { return };
        take_from(entry);
        if entry.values.is_empty() && entry.subscribers.is_empty() && entry.counting.is_empty() {
            self.by_key.remove(key);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::group::launcher::MAX_RANKS;

    #[test]
    fn an_all_gather_and_a_barrier_of_the_largest_job_send_three_notifications_a_rank_and_leave_nothing() {
        let mut entries = Entries::default();
        let [sent, result, stage] =
            ["./case-1/0", "./case-1/all-0", "./case-1/idle"].map(|name| move || name.to_owned());
        entries.serve(0, Request::Subscribe { key: sent() }, &[]);
        for rank in 0..MAX_RANKS {
            entries.serve(rank, Request::Set { key: sent(), writer: rank }, &[0]);
            entries.serve(rank, Request::Subscribe { key: result() }, &[]);
            entries.serve(rank, Request::Set { key: stage(), writer: rank }, &[0]);
            entries.serve(rank, Request::Count { key: stage(), writers: MAX_RANKS }, &[]);
        }
        entries.serve(0, Request::Set { key: result(), writer: 0 }, &[0]);
        assert_eq!(entries.notifications.len(), 3 * MAX_RANKS);

        entries.set("./case-10/0".into(), 0, &[0]);
        entries.serve(0, Request::Clear { prefix: "./case-1".into() }, &[]);
        (0..MAX_RANKS).for_each(|rank| entries.forget(rank));
        assert_eq!(
            (entries.by_key.keys().collect::<Vec<_>>(), entries.subscriptions.len()),
            (vec![&"./case-10/0".into()], 0)
        );
    }
}
