//! A file that has yet to be written or sent.

#[derive(Clone, Debug, PartialEq)]
pub struct File {
    /// A relative path, with nothing in it that could leave a folder.
    pub name: String,
    pub contents: Vec<u8>,
}

impl File {
    pub fn new(name: impl Into<String>, contents: impl Into<Vec<u8>>) -> Self {
        Self { name: name.into(), contents: contents.into() }
    }

    pub(crate) fn json(name: impl Into<String>, value: &impl serde::Serialize) -> Self {
        let text = serde_json::to_string_pretty(value).expect("records have string keys");
        Self::new(name, text + "\n")
    }
}
