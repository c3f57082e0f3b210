//! Regular expressions.

use super::{Invalid, at_most, pcre};

checked_text! {
    /// A Perl-style regular expression of up to 1,024 bytes that is known to parse.
    Pattern
}

impl Pattern {
    /// Whether it matches anywhere in a text.
    pub fn matches(&self, text: &str) -> bool {
        is_match(&self.0, text)
    }

    /// Whether it matches at the start of a text, in any case.
    pub fn matches_start(&self, text: &str) -> bool {
        is_match(&format!("(?i)^(?:{})", self.0), text)
    }

    /// Checks the syntax.
    pub fn parse(text: &str) -> Result<Self, Invalid> {
        at_most(1024, text)?;
        if text.chars().any(char::is_control) {
            return Err(Invalid::new(text, "holds a control character"));
        }
        // Verbs such as `(*LIMIT_MATCH=…)` would steer the engine that bounds each match.
        if text.contains("(*") {
            return Err(Invalid::new(
                text,
                "holds '(*', which starts an engine verb",
            ));
        }
        match fancy_regex::Expr::parse_tree(text) {
            Ok(_) => pcre::check(text)
                .map(|()| Self(text.into()))
                .map_err(|cause| Invalid::new(text, cause)),
            Err(error) => Err(Invalid::new(
                text,
                format!("is not a regular expression: {error}"),
            )),
        }
    }
}

fn is_match(pattern: &str, text: &str) -> bool {
    fancy_regex::Regex::new(pattern)
        .and_then(|regex| regex.is_match(text))
        .unwrap_or(false)
}
