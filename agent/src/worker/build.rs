//! Tells two builds of a driver apart, which may well report the same version.

use std::collections::BTreeSet;
use std::ffi::CStr;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use libloading::Library;

use crate::linux::this_process;
use crate::protocol::DriverFile;

/// Compilers and runtimes, which are a part of any driver that loads them.
const COMPONENTS: [&str; 7] =
    ["libLLVM", "libclang", "libigc", "libigd", "libamd_comgr", "libhsa-runtime", "libgallium"];
/// A linker puts its digest of the whole file at the start. Compilers are too large to read whole
/// at every start of a farm.
const BYTES_READ: u64 = 16 << 20;

/// The file that a loaded library's symbol comes from.
pub fn file_of(library: &Library, symbol: &CStr) -> Option<PathBuf> {
    // SAFETY: the symbol is used only as an address.
    let address = unsafe { library.get::<usize>(symbol.to_bytes()) }.ok()?;
    this_process::library_at(*address)
}

/// The driver's library, and those of its parts that are loaded by now.
pub fn files(library: &str) -> Vec<DriverFile> {
    // SAFETY: the loader has loaded it already.
    let loaded = unsafe { Library::new(library) }.ok();
    let Some(own) = loaded.and_then(|library| file_of(&library, c"clGetExtensionFunctionAddress"))
    else {
        return Vec::new();
    };
    let parts: BTreeSet<_> =
        this_process::mapped_files().filter(|path| is_part_of(&own, path)).collect();
    parts.iter().filter_map(|path| DriverFile::at(path)).collect()
}

/// The system's own libraries are left out, or each of its updates would make a new driver.
fn is_part_of(driver: &Path, file: &Path) -> bool {
    let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let (own, name) = (name(driver), name(file));
    let family = own.split(['-', '_', '.']).next().unwrap_or_default();
    let is_component = COMPONENTS.iter().chain([&family]).any(|start| name.starts_with(start));
    let is_plugin = || {
        let folder = file.parent().and_then(Path::file_name).unwrap_or_default();
        ["gallium-pipe", "dri"].iter().any(|plugins| folder == *plugins)
    };
    file == driver || name.contains(".so") && (is_component || is_plugin())
}

/// The digest is the same wherever the files lie, and empty if there are no files.
pub fn digest(files: &[DriverFile]) -> String {
    let of_file = |file: &DriverFile| {
        let mut hasher = blake3::Hasher::new();
        hasher.update(&file.bytes.to_le_bytes());
        let read = hasher.update_reader(File::open(&file.path).ok()?.take(BYTES_READ));
        Some(*read.ok()?.finalize().as_bytes())
    };
    let each: BTreeSet<_> = files.iter().filter_map(of_file).collect();
    let whole = blake3::hash(Vec::from_iter(each).as_flattened()).to_hex();
    if files.is_empty() { String::new() } else { whole[..8].into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_drivers_parts_count_and_the_systems_libraries_do_not() {
        for (file, counts) in [
            ("/usr/lib/libpocl.so.2.10.0", true),
            ("/usr/lib/pocl/libpocl-devices-pthread.so", true),
            ("/usr/lib/libLLVM-15.so.1", true),
            ("/usr/lib/gallium-pipe/pipe_swrast.so", true),
            ("/usr/lib/libstdc++.so.6", false),
            ("/home/a/.cache/pocl/AB/kernel.so", false),
        ] {
            assert_eq!(
                is_part_of("/usr/lib/libpocl.so.2.10.0".as_ref(), file.as_ref()),
                counts,
                "{file}"
            );
        }
    }
}
