//! Sessions of threads, over each transport.

use super::session::PeerSession;
use super::tcp::{Address, TcpRendezvous, Token};
use super::{JoinSpec, OnLoss, Rendezvous};
use crate::error::Error;
use crate::model::Cause;
use crate::poll::poll;
use std::net::TcpListener;
use std::sync::Barrier;
use std::time::Duration;

const LONG: Duration = Duration::from_secs(60);

/// Runs `work` on each of the ranks that are `present`, in a directory and then over TCP.
fn job(ranks: usize, present: &[usize], timeout: Duration, work: impl Fn(PeerSession) + Sync) {
    let folder = tempfile::tempdir().unwrap();
    let host = format!("127.{}.{}.1", fastrand::u8(1..), fastrand::u8(..));
    let port = TcpListener::bind((&*host, 0)).unwrap().local_addr().unwrap().port();
    let token = || Token::new("a token for this test", String::new()).ok();
    let transports: [&(dyn Fn() -> Rendezvous + Sync); 2] =
        [&|| Rendezvous::Directory { parent: Some(folder.path().into()), name: "job".into() }, &|| {
            Rendezvous::Tcp(TcpRendezvous::new(Address { hosts: vec![host.clone()], port }, token(), ""))
        }];
    for rendezvous in transports {
        let take_part = |rank| {
            let roles = (0..ranks).map(|rank| format!("rank {rank}")).collect();
            let wait = if present.len() < ranks && rank == 0 { timeout } else { LONG };
            let spec = JoinSpec {
                rendezvous: rendezvous(),
                rank,
                roles,
                may_span_hosts: true,
                on_loss: OnLoss::GoOn,
                wait,
                timeout,
            };
            work(PeerSession::join(&spec, &|_| {}).unwrap());
        };
        std::thread::scope(|scope| present.iter().for_each(|&rank| _ = scope.spawn(move || take_part(rank))));
    }
}

#[test]
fn disjoint_subsets_gather_at_their_own_pace_and_one_can_fail_alone() {
    job(6, &[0, 1, 2, 3, 4, 5], LONG, |session| {
        let rank = session.group.rank();
        let members = [rank % 3 + 3, rank % 3];
        let pair = session.subset("round-1", &members).unwrap();
        match rank {
            2 => pair.abandon(&Error::Failed("no".into())),
            5 => assert_eq!(pair.group.barrier().unwrap_err().reason, "rank 2: no"),
            _ => (0..=rank % 3).for_each(|_| assert_eq!(pair.group.all_gather(&rank).unwrap(), members)),
        }
        assert_eq!(session.group.all_gather(&rank).unwrap(), [0, 1, 2, 3, 4, 5]);
        session.clear_subsets("round-1");
        session.leave();
    });
}

#[test]
fn the_rest_go_on_without_ranks_that_die_stall_give_up_or_never_come() {
    let decided = Barrier::new(2);
    job(6, &[0, 1, 2, 3, 4], Duration::from_secs(2), |session| {
        let rank = session.group.rank();
        match rank {
            1 => return,
            2 => {
                decided.wait();
                return;
            }
            3 => {
                session.abandon(&Error::Failed("no".into()));
                return session.leave();
            }
            4 => {
                let fault = session.subset("round-1", &[1, 4]).unwrap().group.barrier().unwrap_err();
                assert_eq!(fault.cause, Some(Cause::ProcessLost));
            }
            _ => {}
        }
        let all = session.decide_among_living(&rank, Ok).unwrap();
        for (outcome, expected) in
            all.iter().zip(["Ok(0)", "1 is gone", "2 stalled", "3: no", "Ok(4)", "5 did not come"])
        {
            assert!(format!("{outcome:?}").contains(expected), "{all:?}");
        }
        if rank == 0 {
            decided.wait();
        }
        session.leave();
    });
}

#[test]
fn rank_0_may_take_longer_than_the_timeout_to_decide() {
    let timeout = Duration::from_secs(2);
    job(2, &[0, 1], timeout, |session| {
        let slowly = |all: Vec<_>| {
            std::thread::sleep(timeout + timeout / 2);
            Ok(all.into_iter().flatten().count())
        };
        assert_eq!(session.decide_among_living(&(), slowly).unwrap(), 2);
        session.leave();
    });
}

#[test]
fn rank_0_is_given_up_if_it_stays_busy() {
    let given_up = Barrier::new(2);
    job(2, &[0, 1], Duration::from_millis(100), |session| {
        if session.group.rank() == 0 {
            session.while_busy(|| given_up.wait());
        } else {
            let waited = poll(LONG, || session.check().map(|()| None::<()>));
            given_up.wait();
            assert!(waited.unwrap_err().reason.starts_with("rank 0 stalled"));
        }
    });
}
