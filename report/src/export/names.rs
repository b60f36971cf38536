//! Makes text from users and drivers safe in files' names, in comments and in C.

use farm_model::ClassReport;
use farm_spec::suite::captured::TEST;

use crate::stored::StoredJob;

pub fn slug(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let words: Vec<_> = words.map(str::to_lowercase).collect();
    if words.is_empty() { "unnamed".into() } else { words.join("-") }
}

/// The start of the names of a job's files.
pub fn job_stem(stored: &StoredJob) -> String {
    format!("{:.40}", slug(&stored.job.name))
}

/// Tells a job's classes apart.
pub fn class_tag(stored: &StoredJob, class: &ClassReport) -> String {
    let short = |class: &ClassReport| format!("{:.6}", slug(&class.class));
    let is_alone =
        stored.job.classes.iter().filter(|other| short(other) == short(class)).count() == 1;
    if is_alone { short(class) } else { slug(&class.class) }
}

/// The start of the names of a class's files.
pub fn class_stem(stored: &StoredJob, class: &ClassReport) -> String {
    format!("{}-{:.40}-{}", job_stem(stored), slug(&class.info.name), class_tag(stored, class))
}

/// Tells a shape's files apart, where a class has several.
pub fn shape_suffix(class: &ClassReport, shape: usize) -> String {
    let mut families = class.library_report().into_iter().flat_map(|library| &library.families);
    if class.capture_report().is_some() {
        return format!("-{shape}-{:.80}", slug(&class.shapes()[shape].problem[TEST].to_string()));
    }
    match families.find(|family| family.shape == Some(shape as u32)) {
        Some(it) => format!("-{}-{}", slug(&it.family), it.precision),
        None if class.shapes().len() > 1 => format!("-shape{}", shape + 1),
        None => String::new(),
    }
}

/// Text that is safe inside a `//` comment.
pub fn comment(text: &str) -> String {
    text.replace(|c: char| c.is_control() || c == '\\', " ").replace("??/", "? ?/")
}

/// A C string literal that holds exactly these bytes.
pub fn literal(bytes: impl AsRef<[u8]>) -> String {
    let escape = |&byte: &u8| match byte.is_ascii_alphanumeric() || b" -_=.,()%+".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", bytes.as_ref().iter().map(escape).collect::<String>())
}

/// One of farm's own sources as the items of a C array. They are ASCII, which C and Rust quote alike.
pub fn ascii_lines(source: &str) -> String {
    source.lines().map(|line| format!("    {:?},\n", format!("{line}\n"))).collect()
}
