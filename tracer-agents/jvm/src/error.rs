//! Why the agent could not do something, in words for the user.

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug)]
pub struct Error {
    pub cause: String,
    /// What the user can do about it.
    pub help: Option<&'static str>,
}

impl Error {
    pub fn with_help(cause: &str, help: &'static str) -> Self {
        Self { cause: cause.into(), help: Some(help) }
    }
}

impl<T: std::fmt::Display> From<T> for Error {
    fn from(cause: T) -> Self {
        Self { cause: cause.to_string(), help: None }
    }
}
