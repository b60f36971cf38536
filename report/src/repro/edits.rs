//! What a user has changed in a repro folder since it was written.

use farm_data::Fill;
use farm_model::Digest;
use farm_model::text::without_bom;
use farm_opencl_c::spirv;
use farm_spec::SpecError;
use farm_spec::launch::{Launch, Reference, Source};
use farm_spec::suite::Action;
use farm_spec::work::{Order, Subject};

use super::{Blobs, Manifest};
use crate::file::File;

impl Manifest {
    /// Makes the work run the sources and data that the folder holds now, and names those that differ.
    pub fn take_edits(
        &mut self,
        blobs: &mut Blobs,
        read: impl Fn(&str) -> Result<Vec<u8>, SpecError>,
    ) -> Result<Vec<String>, SpecError> {
        if let Order::Test { subject: Subject::Case(case), .. } = &self.work.order {
            blobs.extend(case.inline.clone());
        }
        // A folder of version 0.1.0 does not say which launch it shows.
        let launches = self.work.order.launches().iter();
        let shows = |launch: &Launch| {
            let program = launch.commands.programs().first()?;
            let text = program.text(&String::from_utf8_lossy(blobs.get(program.blob()?)?));
            Some(text.into_bytes() == read("kernel.cl").ok()?)
        };
        let shown: Vec<_> = launches.map(|launch| shows(launch) == Some(true)).collect();
        let other = shown.iter().position(|is_shown| *is_shown);
        let index = other.filter(|_| shown.get(self.launch) != Some(&true)).unwrap_or(self.launch);

        let mut edited = Vec::new();
        for File { name, contents } in self.standalone_files(index, blobs).unwrap_or_default() {
            // Those are for the C program alone.
            if ["repro.c", "launch.h"].contains(&&*name) {
                continue;
            }
            let now = read(&name)?;
            if now != contents {
                let launch = match &mut self.work.order {
                    Order::Test { subject: Subject::Case(case), .. } => match &mut case.action {
                        Action::Launch { launch, .. } => launch,
                        _ => continue,
                    },
                    order => &mut order.launches_mut()[index],
                };
                let blob =
                    put_in(launch, &name, now).map_err(|cause| SpecError::new(&name, cause))?;
                blobs.insert(Digest::of(&blob), blob);
                edited.push(name);
            }
        }
        Ok(edited)
    }
}

/// `name` is one that [`super::standalone`] gives. Returns the blob that the launch now needs.
fn put_in(launch: &mut Launch, name: &str, contents: Vec<u8>) -> Result<Vec<u8>, String> {
    let (stem, ending) = name.split_once('.').unwrap_or_default();
    if let Some(index) = stem.strip_prefix("buffer").and_then(|digits| digits.parse::<usize>().ok())
    {
        let buffer = &mut launch.data.buffers[index];
        if contents.len() != buffer.bytes() || buffer.record.is_some() || ending == "reference" {
            return Err("it was changed, and only the C program can run it with another size, or with structs".into());
        }
        match (ending, Fill::Blob(Digest::of(&contents))) {
            ("input", fill) => buffer.fill = fill,
            (_, fill) => buffer.expected = Some(fill),
        }
        return Ok(contents);
    }
    let (role, number) = stem.split_once("-source").unwrap_or((stem, "1"));
    let commands = match (role, &mut launch.data.reference) {
        ("reference", Some(Reference::Kernel(commands))) => commands,
        _ => &mut launch.commands,
    };
    let program = &mut commands.programs_mut()[number.parse::<usize>().unwrap_or(1) - 1];
    let text = match ending {
        "spv" => spirv::as_text(&contents)?,
        _ => without_bom(&String::from_utf8_lossy(&contents)).into(),
    };
    // The file has its macros, or its constants, in it.
    program.source = Source::Blob(Digest::of(&text));
    program.defines = Default::default();
    program.constants.iter_mut().for_each(Vec::clear);
    Ok(text.into_bytes())
}
