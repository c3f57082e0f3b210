//! Identifiers that are safe in a configuration line, a socket command and a file name.

use super::{Invalid, at_most};

checked_text! {
    /// Up to 600 letters, digits, `_`, `-` and `.`, starting with a letter or digit.
    Name
}

impl Name {
    /// Checks an identifier.
    pub fn parse(text: &str) -> Result<Self, Invalid> {
        at_most(600, text)?;
        let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.');
        if !text.starts_with(|c: char| c.is_ascii_alphanumeric()) || !text.chars().all(allowed) {
            return Err(Invalid::new(
                text,
                "is not a name: use letters, digits, '-' and '.'",
            ));
        }
        Ok(Self(text.into()))
    }

    /// Joins names with `_`, which no Kubernetes name holds, so the parts cannot be confused.
    pub fn join(parts: &[&Self]) -> Self {
        let parts: Vec<&str> = parts.iter().map(|part| part.as_str()).collect();
        Self(parts.join("_").into())
    }

    /// A name written in the source.
    pub fn fixed(text: &'static str) -> Self {
        debug_assert!(Self::parse(text).is_ok());
        Self(text.into())
    }

    /// A name that stands for some content.
    pub fn of_content(parts: &[&[u8]]) -> Self {
        Self(crate::content_id(parts).into())
    }
}

impl From<u16> for Name {
    fn from(number: u16) -> Self {
        Self(number.to_string().into())
    }
}
