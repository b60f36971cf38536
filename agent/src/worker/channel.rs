//! The worker's end of its socket.

use std::fs::File;
use std::io::{self, Read, Write};
use std::sync::{Mutex, OnceLock};

use crate::linux::this_process;
use crate::protocol::request::AnyRequest;
use crate::protocol::{Message, Phase};

/// Global because drivers announce a launch's start from a thread of their own.
static SOCKET: OnceLock<Mutex<File>> = OnceLock::new();

pub struct Requests(File);

/// Moves the socket off standard input, where a driver or its children could read from it.
pub fn open() -> io::Result<Requests> {
    let socket = this_process::take_stdin()?;
    let writer = socket.try_clone()?;
    SOCKET.get_or_init(|| Mutex::new(writer));
    Ok(Requests(socket))
}

impl Requests {
    /// Returns `None` once the agent has hung up.
    pub fn next(&mut self) -> io::Result<Option<AnyRequest>> {
        let mut length = [0; 4];
        if self.0.read_exact(&mut length).is_err() {
            return Ok(None);
        }
        let mut frame = vec![0; u32::from_be_bytes(length) as usize];
        self.0.read_exact(&mut frame)?;
        rmp_serde::from_slice(&frame).map(Some).map_err(io::Error::other)
    }
}

/// A failure to send means that the agent is gone, which the next read will show.
pub fn send(message: &Message) {
    if let (Some(Ok(mut socket)), Ok(frame)) =
        (SOCKET.get().map(Mutex::lock), rmp_serde::to_vec_named(message))
    {
        drop(socket.write_all(&[&(frame.len() as u32).to_be_bytes()[..], &frame].concat()));
    }
}

pub fn announce(phase: Phase) {
    send(&Message::Phase(phase));
}
