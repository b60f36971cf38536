//! Talks to the recorder. If that is gone or fails, every answer is [`NOTHING`].

use std::io::{BufWriter, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::codec::Encode;
use crate::driver::system::WithoutSigpipe;
use crate::protocol::{FOLDER_VARIABLE, NOTHING, Request, SOCKET};

pub fn folder() -> Option<&'static Path> {
    static FOLDER: LazyLock<Option<PathBuf>> =
        LazyLock::new(|| std::env::var_os(FOLDER_VARIABLE).map(PathBuf::from));
    FOLDER.as_deref()
}

pub struct Connection(UnixStream);

impl Connection {
    pub fn open() -> Option<Self> {
        UnixStream::connect(folder()?.join(SOCKET)).ok().map(Self)
    }

    pub fn ask(&self, message: &impl Encode) -> u64 {
        let mut writer = BufWriter::new(WithoutSigpipe(&self.0));
        let sent = message.write(&mut writer).and_then(|()| writer.flush());
        sent.and_then(|()| u64::read(&mut &self.0)).unwrap_or(NOTHING)
    }
}

pub fn ask(request: Request) -> u64 {
    Connection::open().map_or(NOTHING, |connection| connection.ask(&request))
}
