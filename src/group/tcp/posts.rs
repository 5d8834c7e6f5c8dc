//! The posts that rank 0 keeps, and who is to be told of each. It touches no socket.

use super::wire::{self, Notice, Request};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

/// A connection's number.
pub type Caller = usize;
/// A frame, shared by all to whom it is sent.
pub type Frame = Rc<[u8]>;

#[derive(Default)]
struct Subject {
    /// By author, ready to send.
    posts: HashMap<usize, Frame>,
    followers: HashSet<Caller>,
    /// By the number of authors that they wait for.
    counting: BTreeMap<usize, Vec<Caller>>,
}

#[derive(Default)]
pub struct Posts {
    subjects: BTreeMap<String, Subject>,
    followed: HashMap<Caller, HashSet<String>>,
    /// What is to be sent.
    pub notices: Vec<(Caller, Frame)>,
}

impl Posts {
    pub fn serve(&mut self, caller: Caller, request: Request, body: &[u8]) {
        match request {
            Request::Post { subject, author } => self.post(subject, author, body),
            Request::PostFirst { subject } if self.has(&subject) => {}
            Request::PostFirst { subject } => self.post(subject, 0, body),
            Request::Withdraw { subject, author } => self.withdraw(&subject, author),
            Request::Follow { subject } => {
                let followed = self.subjects.entry(subject.clone()).or_default();
                followed.followers.insert(caller);
                self.notices.extend(followed.posts.values().map(|post| (caller, post.clone())));
                self.followed.entry(caller).or_default().insert(subject);
            }
            Request::Unfollow { subject } => {
                self.followed.entry(caller).or_default().remove(&subject);
                self.prune(&subject, |subject| _ = subject.followers.remove(&caller));
            }
            Request::Count { subject, authors } => {
                self.subjects.entry(subject.clone()).or_default().counting.entry(authors).or_default().push(caller);
                self.tell_if_complete(subject);
            }
            // `0` is the character after `/`.
            Request::Clear { board } => {
                self.subjects.extract_if(format!("{board}/")..format!("{board}0"), |_, _| true).for_each(drop);
            }
        }
    }

    pub fn has(&self, subject: &str) -> bool {
        self.subjects.get(subject).is_some_and(|subject| !subject.posts.is_empty())
    }

    pub fn post(&mut self, name: String, author: usize, body: &[u8]) {
        let post: Frame = wire::frame(&Notice::Posted { subject: name.clone(), author }, body).into();
        let subject = self.subjects.entry(name.clone()).or_default();
        self.notices.extend(subject.followers.iter().map(|&follower| (follower, post.clone())));
        subject.posts.insert(author, post);
        self.tell_if_complete(name);
    }

    pub fn withdraw(&mut self, subject: &str, author: usize) {
        self.prune(subject, |subject| _ = subject.posts.remove(&author));
    }

    /// Its posts stay.
    pub fn forget(&mut self, caller: Caller) {
        for subject in self.followed.remove(&caller).unwrap_or_default() {
            self.prune(&subject, |subject| _ = subject.followers.remove(&caller));
        }
    }

    fn tell_if_complete(&mut self, name: String) {
        let subject = self.subjects.get_mut(&name).expect("it was just made");
        let waiting: Vec<_> = subject.counting.extract_if(..=subject.posts.len(), |_, _| true).collect();
        if !waiting.is_empty() {
            let notice: Frame = wire::frame(&Notice::Complete { subject: name }, &[]).into();
            self.notices.extend(waiting.into_iter().flat_map(|(_, callers)| callers).map(|it| (it, notice.clone())));
        }
    }

    /// Removes a subject that `take_from` leaves empty, so that a long job keeps only its latest posts.
    fn prune(&mut self, name: &str, take_from: impl FnOnce(&mut Subject)) {
        let Some(subject) = self.subjects.get_mut(name) else { return };
        take_from(subject);
        if subject.posts.is_empty() && subject.followers.is_empty() && subject.counting.is_empty() {
            self.subjects.remove(name);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::group::launcher::MAX_RANKS;

    #[test]
    fn an_all_gather_and_a_barrier_of_the_largest_job_send_three_notices_a_rank_and_leave_nothing() {
        let mut posts = Posts::default();
        let [sent, result, stage] =
            ["./case-1/0", "./case-1/all-0", "./case-1/idle"].map(|name| move || name.to_owned());
        posts.serve(0, Request::Follow { subject: sent() }, &[]);
        for rank in 0..MAX_RANKS {
            posts.serve(rank, Request::Post { subject: sent(), author: rank }, &[0]);
            posts.serve(rank, Request::Follow { subject: result() }, &[]);
            posts.serve(rank, Request::Post { subject: stage(), author: rank }, &[0]);
            posts.serve(rank, Request::Count { subject: stage(), authors: MAX_RANKS }, &[]);
        }
        posts.serve(0, Request::Post { subject: result(), author: 0 }, &[0]);
        assert_eq!(posts.notices.len(), 3 * MAX_RANKS);

        posts.post("./case-10/0".into(), 0, &[0]);
        posts.serve(0, Request::Clear { board: "./case-1".into() }, &[]);
        (0..MAX_RANKS).for_each(|rank| posts.forget(rank));
        assert_eq!((posts.subjects.keys().collect::<Vec<_>>(), posts.followed.len()), (vec![&"./case-10/0".into()], 0));
    }
}
