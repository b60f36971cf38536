//! A driver's build, from a folder or a tar archive.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use farm_model::{BuildFile, Digest, DriverBuild};
use tempfile::TempDir;

use crate::disk::read_text;
use crate::error::Error;

const ENVIRONMENT: &str = "driver.env";

/// A file to upload as it is.
pub struct PlainFile {
    pub path: PathBuf,
    pub digest: Digest,
    /// The unpacked archive that it lies in.
    _folder: Option<Arc<TempDir>>,
}

/// What reports call a build: the end of its path as it was typed.
pub fn name_of(path: &Path) -> String {
    let typed = path
        .components()
        .filter(|part| *part != Component::CurDir)
        .collect::<PathBuf>()
        .display()
        .to_string();
    let name: String = typed.chars().skip(typed.chars().count().saturating_sub(60)).collect();
    if ["", "..", DriverBuild::INSTALLED].contains(&&*name) { format!("./{name}") } else { name }
}

pub fn driver(path: &Path) -> Result<(DriverBuild, Vec<PlainFile>), Error> {
    let refusal = |cause: String| Error::Setting(format!("{}: {cause}", path.display()));
    let unusable = |cause: String| Error::DriverUnusable(format!("{}: {cause}", path.display()));
    let is_folder = path.metadata().map_err(Error::at(path))?.is_dir();
    let unpacked = (!is_folder).then(|| unpack(path).map(Arc::new)).transpose();
    let unpacked = unpacked
        .map_err(|error| refusal(format!("it cannot be unpacked as a .tar or .tar.gz: {error}")))?;
    let root = unpacked
        .as_ref()
        .map_or(path, |folder| folder.path())
        .canonicalize()
        .map_err(Error::at(path))?;
    let mut found = BTreeMap::new();
    walk(&root, &mut vec![root.clone()], "", &mut found)
        .map_err(|error| refusal(error.to_string()))?;

    let mut build = DriverBuild { name: name_of(path), ..DriverBuild::default() };
    let mut digests = HashMap::new();
    let mut bytes = 0;
    build.library = library(&root, &found).map_err(unusable)?;
    build.env = environment(&found).map_err(refusal)?;
    for (name, real) in found {
        let about = real.metadata().map_err(Error::at(&real))?;
        if !digests.contains_key(&real) {
            bytes += about.len();
            if bytes > DriverBuild::MAX_BYTES {
                return Err(refusal("it is past the limit of 4 GiB".into()));
            }
            let hash = File::open(&real)
                .and_then(|file| Ok(blake3::Hasher::new().update_reader(file)?.finalize()));
            digests.insert(real.clone(), Digest::from(hash.map_err(Error::at(&real))?));
        }
        build.files.push(BuildFile {
            path: name,
            digest: digests[&real].clone(),
            executable: about.permissions().mode() & 0o111 != 0,
        });
    }
    build.check().map_err(refusal)?;
    Ok((
        build,
        digests
            .into_iter()
            .map(|(path, digest)| PlainFile { path, digest, _folder: unpacked.clone() })
            .collect(),
    ))
}

fn unpack(path: &Path) -> io::Result<TempDir> {
    let file = File::open(path)?;
    let folder = TempDir::new()?;
    let is_packed = path
        .extension()
        .is_some_and(|ending| ["gz", "tgz"].iter().any(|known| ending.eq_ignore_ascii_case(known)));
    let stream: Box<dyn Read> =
        if is_packed { Box::new(flate2::read::MultiGzDecoder::new(file)) } else { Box::new(file) };
    let mut bytes = 0_u64;
    for (count, entry) in tar::Archive::new(stream).entries()?.enumerate() {
        // The library's message would quote the bytes of what is no archive.
        let mut entry = entry.map_err(|error| {
            if count == 0 { io::Error::other("it does not start like one") } else { error }
        })?;
        bytes = bytes.saturating_add(entry.size());
        if bytes > DriverBuild::MAX_BYTES || count > 2 * DriverBuild::MAX_FILES {
            return Err(io::Error::other(format!(
                "it is past the limit of {} files, or of 4 GiB",
                DriverBuild::MAX_FILES
            )));
        }
        let name = entry.path()?.into_owned();
        // `unpack_in` also refuses to write through a link that leads out.
        if name.is_absolute() || !entry.unpack_in(folder.path())? {
            return Err(io::Error::other(format!(
                "`{}` lies outside of its folder",
                name.display()
            )));
        }
    }
    Ok(folder)
}

/// Finds each file's name in the build, and where it really is. `way` has the folders that led here.
fn walk(
    root: &Path,
    way: &mut Vec<PathBuf>,
    prefix: &str,
    found: &mut BTreeMap<String, PathBuf>,
) -> io::Result<()> {
    for entry in fs::read_dir(&way[way.len() - 1])? {
        let entry = entry?;
        let name = format!("{prefix}{}", entry.file_name().to_string_lossy());
        // A link that leads nowhere is as good as absent.
        let Ok(real) = entry.path().canonicalize() else { continue };
        let real = Some(real).filter(|real| real.starts_with(root));
        let real = real
            .ok_or_else(|| io::Error::other(format!("the link `{name}` leads out of the build")))?;
        if real.is_dir() && !way.contains(&real) {
            way.push(real);
            // Counted too, since links to folders can multiply them.
            found.insert(name.clone() + "/", PathBuf::new());
            walk(root, way, &(name + "/"), found)?;
            way.pop();
        } else if real.is_file() {
            found.insert(name, real);
        }
        if found.len() > DriverBuild::MAX_FILES {
            return Err(io::Error::other(format!(
                "it is past the limit of {} files and folders",
                DriverBuild::MAX_FILES
            )));
        }
    }
    if way.len() == 1 {
        found.retain(|name, _| !name.ends_with('/'));
    }
    Ok(())
}

fn text_of(path: &Path) -> Result<String, String> {
    read_text(path).map_err(|error| error.to_string())
}

/// The file that the build's `.icd` file names. It is never one that the host has installed.
fn library(root: &Path, found: &BTreeMap<String, PathBuf>) -> Result<String, String> {
    let icds: BTreeMap<_, _> = found
        .iter()
        .filter(|(name, _)| name.ends_with(".icd"))
        .map(|(name, real)| (real, name))
        .collect();
    let [(icd, icd_name)] = Vec::from_iter(icds.clone())[..] else {
        let names: String = icds.values().take(5).map(|name| format!(", {name}")).collect();
        return Err(format!(
            "a build has one .icd file, which names its library, and this has {}{names}",
            icds.len()
        ));
    };
    let text = text_of(icd)?;
    let written = Path::new(text.trim().lines().next().unwrap_or_default().trim());
    let beside = icd.parent().unwrap_or(root).join(written).canonicalize().ok();
    let mut fitting: BTreeMap<_, _> = found
        .iter()
        .filter(|(_, real)| Some(*real) == beside.as_ref())
        .map(|(name, real)| (real, name))
        .collect();
    if fitting.is_empty() {
        // An installed tree names the place that it is meant for, or no folder at all.
        fitting.extend(
            found
                .iter()
                .filter(|(name, _)| Path::new(name).file_name() == written.file_name())
                .map(|(name, real)| (real, name)),
        );
    }
    match Vec::from_iter(fitting.into_values())[..] {
        [name] => Ok(name.clone()),
        [] => Err(format!("`{icd_name}` names `{}`, which is not in the build", written.display())),
        _ => Err(format!(
            "`{icd_name}` names `{}`, and several files have that name; give its path from there",
            written.display()
        )),
    }
}

fn environment(found: &BTreeMap<String, PathBuf>) -> Result<BTreeMap<String, String>, String> {
    let own = found.iter().filter(|(name, _)| Path::new(name).ends_with(ENVIRONMENT));
    let Some((name, real)) = own.min_by_key(|(name, _)| name.len()) else {
        return Ok(BTreeMap::new());
    };
    // An archive often has one folder that holds it all.
    let folder = format!("{}/{}", DriverBuild::FOLDER, name.trim_end_matches(ENVIRONMENT));
    let setting = |(number, line): (usize, &str)| {
        let (variable, value) =
            assignment(line).ok_or_else(|| format!("{name}:{number}: a line is NAME=VALUE"))?;
        let value = value
            .replace("${BUILD}", DriverBuild::FOLDER)
            .replace(DriverBuild::FOLDER, folder.trim_end_matches('/'));
        Ok((variable, value))
    };
    let text = text_of(real)?.replace("\r\n", "\n");
    (1..)
        .zip(text.split(['\n', '\r']).map(str::trim))
        .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
        .map(setting)
        .collect()
}

fn assignment(line: &str) -> Option<(String, String)> {
    // dotenvy would fill in `$NAME` from this process's environment. No text file holds a NUL.
    let mut line = line.replace('$', "\0");
    // dotenvy wants quotes around a value with spaces, such as `POCL_DEVICES=basic pthread`.
    let (name, value) = line.split(" #").next()?.split_once('=')?;
    if !value.contains(['"', '\'']) {
        line = format!("{name}='{}'", value.trim());
    }
    let (name, value) = dotenvy::from_read_iter(line.as_bytes()).next()?.ok()?;
    Some((name, value.replace('\0', "$")))
}
