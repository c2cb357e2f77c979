//! Durations as people type them in options.

use std::time::Duration;

use anyhow::ensure;

/// Case is ignored: to `humantime`, `5M` is five months.
pub fn any(text: &str) -> Result<Duration, humantime::DurationError> {
    humantime::parse_duration(&text.to_lowercase())
}

/// "off" is zero.
pub(crate) fn or_off(text: &str) -> anyhow::Result<Duration> {
    if text.eq_ignore_ascii_case("off") {
        return Ok(Duration::ZERO);
    }
    any(text).map_err(|error| anyhow::anyhow!("{error}; give a duration such as 30d, or off"))
}

pub(crate) fn positive(text: &str) -> anyhow::Result<Duration> {
    let duration = any(text)?;
    ensure!(!duration.is_zero() && duration <= Duration::from_secs(3600), "it must be above zero and at most an hour");
    Ok(duration)
}
