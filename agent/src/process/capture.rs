//! One output stream of a child, kept within a limit.

use std::collections::VecDeque;
use std::io;
use std::os::fd::OwnedFd;

use tokio::net::unix::pipe::Receiver;

const READ_BYTES: usize = 64 << 10;

/// Keeps the start and the end of a flood: one has the first error, the other the last one.
pub struct Capture {
    pipe: Receiver,
    limit: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    dropped: usize,
    is_closed: bool,
}

impl Capture {
    pub fn new(pipe: OwnedFd, limit: usize) -> io::Result<Self> {
        let pipe = Receiver::from_owned_fd(pipe)?;
        Ok(Self {
            pipe,
            limit,
            head: Vec::new(),
            tail: VecDeque::new(),
            dropped: 0,
            is_closed: false,
        })
    }

    /// Reads once the child has written something. After the stream's end it never returns.
    pub async fn read_some(&mut self) {
        if self.is_closed || self.pipe.readable().await.is_err() {
            return std::future::pending().await;
        }
        let mut chunk = Vec::with_capacity(READ_BYTES);
        match self.pipe.try_read_buf(&mut chunk) {
            Ok(0) => self.is_closed = true,
            _ => self.keep(&chunk),
        }
        // A flood must not keep the caller's deadline, or other tasks, from being looked at.
        tokio::task::yield_now().await;
    }

    fn keep(&mut self, bytes: &[u8]) {
        let half = self.limit / 2;
        let (head, tail) = bytes.split_at(bytes.len().min(half - self.head.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        let excess = self.tail.len().saturating_sub(half);
        self.tail.drain(..excess);
        self.dropped += excess;
    }

    /// Everything written up to now and not yet taken.
    pub fn take(&mut self) -> Vec<u8> {
        // A pipe holds at most this much, and the runtime may not have noticed it yet.
        let mut chunk = Vec::with_capacity(READ_BYTES);
        rustix::io::read(&self.pipe, rustix::buffer::spare_capacity(&mut chunk))
            .unwrap_or_default();
        self.keep(&chunk);
        let mut bytes = std::mem::take(&mut self.head);
        if self.dropped > 0 {
            let dropped = std::mem::take(&mut self.dropped);
            bytes.extend(format!("\n[{dropped} bytes left out]\n").bytes());
        }
        bytes.extend(std::mem::take(&mut self.tail));
        bytes
    }
}

/// Bytes as text that is safe to show on a terminal.
pub fn printable(bytes: &[u8]) -> String {
    let is_junk = |c: char| c.is_control() && c != '\n' && c != '\t';
    String::from_utf8_lossy(bytes).replace("\r\n", "\n").replace(is_junk, "\u{fffd}")
}
