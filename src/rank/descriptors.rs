//! Passing file descriptors between the ranks of a node, over Unix sockets in their private directory.
//!
//! Nothing here needs a PID, so it works between containers. No socket call waits: the group's barriers put the steps in
//! order, so a rank that dies or stalls is noticed there.

use super::Rank;
use crate::error::{Fault, Outcome};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
    recvmsg, sendmsg,
};
use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::{Path, PathBuf};

const ROOM_FOR_ONE: usize = rustix::cmsg_space!(ScmRights(1));

/// Calls `with` on the socket's address. That holds only 107 bytes, so a longer path goes through the open folder.
fn at_address<T>(folder: &Path, name: &str, with: fn(&SocketAddr) -> io::Result<T>) -> io::Result<T> {
    if let Ok(address) = SocketAddr::from_pathname(folder.join(name)) {
        return with(&address);
    }
    let folder = File::open(folder)?;
    with(&SocketAddr::from_pathname(format!("/proc/self/fd/{}/{name}", folder.as_raw_fd()))?)
}

/// A socket that gives one file to everyone who has connected.
struct Offer<'a> {
    listener: UnixListener,
    path: PathBuf,
    file: BorrowedFd<'a>,
}

impl<'a> Offer<'a> {
    fn new(folder: &Path, name: &str, file: BorrowedFd<'a>) -> io::Result<Self> {
        let offer =
            Self { listener: at_address(folder, name, UnixListener::bind_addr)?, path: folder.join(name), file };
        offer.listener.set_nonblocking(true).map(|()| offer)
    }

    fn send_to_all(&self) -> io::Result<()> {
        loop {
            let taker = match self.listener.accept() {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(()),
                accepted => accepted?.0,
            };
            let files = [self.file];
            let mut room = [MaybeUninit::uninit(); ROOM_FOR_ONE];
            let mut control = SendAncillaryBuffer::new(&mut room);
            control.push(SendAncillaryMessage::ScmRights(&files));
            match sendmsg(&taker, &[IoSlice::new(&[0])], &mut control, SendFlags::DONTWAIT | SendFlags::NOSIGNAL) {
                // The taker is gone, and the next barrier says why.
                Ok(_) | Err(rustix::io::Errno::PIPE) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }
}

impl Drop for Offer<'_> {
    fn drop(&mut self) {
        std::fs::remove_file(&self.path).ok();
    }
}

fn receive(from: &UnixStream) -> io::Result<OwnedFd> {
    let mut room = [MaybeUninit::uninit(); ROOM_FOR_ONE];
    let mut control = RecvAncillaryBuffer::new(&mut room);
    recvmsg(from, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC)?;
    let file = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    file.ok_or(io::Error::other("the message came without it, as when `ulimit -n` is too low"))
}

impl Rank<'_> {
    /// Each rank may offer a file, and gets those of the ranks that it `wants`.
    pub(super) fn pass_files(
        &self,
        own: Option<BorrowedFd>,
        wants: impl Fn(usize) -> bool,
    ) -> Outcome<Vec<Option<OwnedFd>>> {
        let folder = self.context.memory_folder;
        let no_socket = |error| Fault::no_resource(format!("a Unix socket in {}: {error}", folder.display()));
        self.step("pass file descriptors");
        // Only the name travels: the folder may be mounted elsewhere in a peer's container.
        let name = format!("{:016x}.socket", fastrand::u64(..));
        let offer = own.map(|file| Offer::new(folder, &name, file)).transpose().map_err(no_socket)?;
        let connect = |(rank, name): (usize, Option<String>)| {
            name.filter(|_| wants(rank)).map(|name| at_address(folder, &name, UnixStream::connect_addr)).transpose()
        };
        let names = self.group.all_gather(&offer.is_some().then_some(name))?;
        let connections = names.into_iter().enumerate().map(connect).collect::<io::Result<Vec<_>>>();
        let connections = connections.map_err(|error| {
            // If the peer has died, that is the cause. A barrier lasts until it is noticed.
            let is_closed = error.kind() == io::ErrorKind::ConnectionRefused;
            let lost = is_closed.then(|| self.group.barrier().err()).flatten();
            let advice = "all ranks must be on one node, and share one /dev/shm";
            // Abort before the socket is removed. Otherwise a peer could report the missing socket as the cause.
            lost.unwrap_or_else(|| self.context.abort(no_socket(io::Error::other(format!("{error}; {advice}")))))
        })?;
        self.group.barrier()?;
        offer.iter().try_for_each(Offer::send_to_all).map_err(no_socket)?;
        self.group.barrier()?;
        connections.iter().map(|from| from.as_ref().map(receive).transpose().map_err(no_socket)).collect()
    }
}
