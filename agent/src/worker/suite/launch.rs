//! A test that is one launch, on guarded buffers.

use std::path::Path;

use farm_workload::data::generate;
use farm_workload::data::{Buffer, Fill};
use farm_workload::launch::Launch;
use farm_workload::model::Digest;
use farm_workload::suite::TestCase;
use memmap2::{Mmap, MmapMut};

use crate::protocol::{Code, Failure, Phase};
use crate::worker::buffers::{Buffers, map};
use crate::worker::channel::announce;
use crate::worker::session::{Called, Session};

/// Where a test's arrays are.
pub struct Arrays<'a> {
    pub case: &'a TestCase,
    pub blobs: &'a Path,
}

impl Arrays<'_> {
    fn get(&self, digest: &Digest) -> Result<Mmap, Failure> {
        match self.case.inline.get(digest) {
            Some(bytes) => read_only(bytes),
            None => map(&self.blobs.join(&**digest)),
        }
    }

    fn contents(&self, index: usize, buffer: &Buffer) -> Result<(Mmap, Option<Mmap>), Failure> {
        let input = match &buffer.fill {
            Fill::Blob(digest) => self.get(digest)?,
            _ => read_only(&generate(buffer, index).unwrap_or_default())?,
        };
        Ok((input, buffer.expected.as_ref().map(|digest| self.get(digest)).transpose()?))
    }
}

/// A copy that a kernel's wild write cannot change.
fn read_only(bytes: &[u8]) -> Result<Mmap, Failure> {
    let copied = MmapMut::map_anon(bytes.len()).and_then(|mut pages| {
        pages.copy_from_slice(bytes);
        pages.make_read_only()
    });
    copied.map_err(|error| Failure::of_host("memory for the test's arrays", error))
}

pub fn run(
    session: &Session,
    code: &Code,
    Launch { call, data }: &Launch,
    differential: bool,
    arrays: &Arrays,
) -> Result<Vec<Vec<u8>>, Failure> {
    let kernel = session.kernel(&session.build(code)?, &call.kernel)?;
    announce(Phase::Transfer);
    let contents = |index, buffer: &Buffer| arrays.contents(index, buffer);
    let mut buffers = Buffers::holding(session, data.clone(), false, contents)?;
    buffers.bind(&kernel, &call.args)?;
    buffers.restore(session)?;
    session.first_launch(&kernel, (&call.global, &call.local))?;
    announce(Phase::Transfer);
    // Some drivers hold printf's output back until the queue is finished.
    session.queue.finish().called("clFinish")?;
    buffers.check(session)?;
    let mut output = Vec::new();
    if differential {
        buffers.read_outputs(session, |_, bytes| {
            output.push(bytes.to_vec());
            Ok(())
        })?;
    }
    Ok(output)
}
