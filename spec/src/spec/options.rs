//! Build options, and the `-I` folders among them, which exist only on the submitter's machine.

use regex::regex;

const FOLDER_FLAGS: [&str; 6] =
    ["-I", "-isystem", "-iquote", "-idirafter", "--include-directory=", "--include-directory"];

/// The other options, as they were written, and the folders.
pub fn split_options(options: &[String]) -> (String, Vec<String>) {
    let words = regex!(r#"(?:"[^"]*"|'[^']*'|\\ |\S)+"#);
    let mut kept = Vec::new();
    let mut folders = Vec::new();
    let mut awaits_folder = false;
    for option in options {
        // As in ["-I", "my headers"].
        if awaits_folder && !option.contains(" -") {
            folders.push(unquoted(option.trim()));
            awaits_folder = false;
            continue;
        }
        for word in words.find_iter(option).map(|word| word.as_str()) {
            let plain = unquoted(word);
            match FOLDER_FLAGS.iter().find_map(|flag| plain.strip_prefix(flag)) {
                _ if std::mem::take(&mut awaits_folder) => folders.push(plain),
                Some("") => awaits_folder = true,
                Some(folder) => folders.push(folder.trim_start().to_owned()),
                None => kept.push(word),
            }
        }
    }
    (kept.join(" "), folders)
}

fn unquoted(word: &str) -> String {
    let words = shlex::split(word).filter(|_| word.contains(['"', '\'']) || word.contains("\\ "));
    words.map_or(word.to_owned(), |words| words.join(" "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_of_writing_a_folder_names_it() {
        for written in [
            &["-w -I\"a b\" -DX=\"1 2\""][..],
            &["-w -I 'a b' -DX=\"1 2\""],
            &["-w \"-Ia b\" -DX=\"1 2\""],
            &["-w -Ia\\ b -DX=\"1 2\""],
            &["-w -isystem \"a b\" -DX=\"1 2\""],
            &["-w --include-directory=\"a b\" -DX=\"1 2\""],
            &["-w", "-I", "a b", "-DX=\"1 2\""],
        ] {
            let options: Vec<_> = written.iter().map(ToString::to_string).collect();
            assert_eq!(
                split_options(&options),
                ("-w -DX=\"1 2\"".into(), vec!["a b".into()]),
                "{written:?}"
            );
        }
    }
}
