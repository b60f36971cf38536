//! Writes a first spec for a kernel's file.

use std::io::Write;
use std::path::{Path, PathBuf};

use farm_spec::SpecError;
use farm_spec::bundle::write_out_includes;
use farm_spec::draft::{Draft, Paths, draft};

use crate::disk::{Disk, read_text};
use crate::error::Error;

/// `kernel` may be left out if `source` has just one. It never replaces a file at `spec`.
pub fn write_first_spec(
    source: &Path,
    kernel: Option<&str>,
    include: &[PathBuf],
    spec: &Path,
) -> Result<Draft, Error> {
    let text = write_out_includes(source, &read_text(source)?, include, "", &Disk)?;
    let folder = spec.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    let folder = folder.canonicalize().map_err(Error::at(folder))?;
    // A spec's paths are relative to it. The last part stays as it is, in case it is a link.
    let from_spec = |path: &Path| {
        let whole = match path.parent().zip(path.file_name()) {
            Some((parent, name)) => {
                Path::new(".").join(parent).canonicalize().map(|folder| folder.join(name))
            }
            None => path.canonicalize(),
        };
        let whole = whole.map_err(Error::at(path))?;
        Ok(pathdiff::diff_paths(&whole, &folder).unwrap_or(whole).display().to_string())
    };
    let include = include.iter().map(|path| from_spec(path)).collect::<Result<Vec<_>, Error>>()?;
    let paths = Paths { source: &from_spec(source)?, include: &include };
    let drafted =
        draft(&text, kernel, &paths).map_err(|cause| SpecError::new(source.display(), cause))?;
    let file = std::fs::File::create_new(spec);
    file.and_then(|mut file| file.write_all(drafted.text.as_bytes())).map_err(Error::at(spec))?;
    Ok(drafted)
}
