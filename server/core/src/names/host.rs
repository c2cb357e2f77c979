use std::fmt;

use crate::{Code, Refusal, limits};

/// A machine, as candidates' ids name it. The host `web-1` has the ids `web-1` and `web-1:…`, in any case of their ASCII
/// letters.
#[derive(Clone, PartialEq, Eq)]
pub struct Host(String);

impl Host {
    pub fn new(name: &str) -> Result<Self, Refusal> {
        let name = name.trim();
        super::check_label("host", name, limits::ID_BYTES)?;
        if name.is_empty() {
            return Err(Code::InvalidArgument.because("the host's name is empty"));
        }
        if name.ends_with([':', '*']) {
            let message = format!("the host {name:?} is a pattern; a name such as \"web-1\" covers \"web-1:…\" too");
            return Err(Code::InvalidArgument.because(message));
        }
        Ok(Self(name.to_ascii_lowercase()))
    }

    /// The name in lower case, as it is stored.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn has(&self, id: &str) -> bool {
        Self::any_of(id, |name| name == self.0)
    }

    /// Whether the test holds for the stored name of any host that has this id.
    pub fn any_of(id: &str, test: impl Fn(&str) -> bool) -> bool {
        let id = id.to_ascii_lowercase();
        test(&id) || id.match_indices(':').any(|(end, _)| test(&id[..end]))
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_has_its_own_name_and_whatever_follows_a_colon() {
        let host = Host::new(" Web-1\r\n").unwrap();
        assert!(["web-1", "WEB-1:42", "web-1:", "web-1:a:b"].iter().all(|id| host.has(id)));
        assert!(!["web-10", "web-10:42", "web-", "web-1.example", "a:web-1", ""].iter().any(|id| host.has(id)));
        assert!(Host::new("fd00::1").unwrap().has("fd00::1:42"));
    }

    #[test]
    fn patterns_and_empty_names_are_refused() {
        for name in ["", " ", "web-*", "web-1:", "a\tb", &"x".repeat(256)] {
            assert_eq!(Host::new(name).unwrap_err().code, Code::InvalidArgument);
        }
    }
}
