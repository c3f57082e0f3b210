//! Regular expressions.

use super::{Invalid, at_most};

checked_text! {
    /// A Perl-style regular expression of up to 1,024 bytes that is known to parse.
    Pattern
}

impl Pattern {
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
            Ok(_) => Ok(Self(text.into())),
            Err(error) => Err(Invalid::new(
                text,
                format!("is not a regular expression: {error}"),
            )),
        }
    }
}
