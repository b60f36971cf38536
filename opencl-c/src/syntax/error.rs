//! Why a kernel has no syntax tree.

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Unreadable {
    #[error("{0}")]
    Macros(String),
    #[error("farm cannot follow its `{0}`")]
    Directive(String),
    #[error("its code depends on macros that only the driver knows")]
    DriverMacros,
    #[error("its source does not define it")]
    Absent,
    #[error("it is too long, or nests too deep")]
    TooLarge,
    #[error("farm cannot parse it at `{0}`")]
    Syntax(String),
    #[error("it uses `{0}`, which would mean something else in a rewritten source")]
    Unportable(String),
}
