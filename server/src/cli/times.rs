//! Clock times, as people type and read them. The brokers give them in milliseconds since 1970.

use std::time::Duration;

use anyhow::{Context, anyhow};
use chrono::{DateTime, Days, Local, NaiveDate, NaiveDateTime, NaiveTime, SecondsFormat, TimeZone, Utc};
use tenure::duration;

const FORMS: &str = "write it as 03:00, \"2027-01-04 03:00:15\", 2027-01-04T03:00:15Z or \"20m ago\"";

fn instant(millis: u64) -> DateTime<Utc> {
    i64::try_from(millis).ok().and_then(DateTime::from_timestamp_millis).unwrap_or_default()
}

pub fn now() -> u64 {
    Utc::now().timestamp_millis().try_into().unwrap_or_default()
}

/// For JSON: RFC 3339 in UTC.
pub fn utc(millis: u64) -> String {
    instant(millis).to_rfc3339_opts(SecondsFormat::Millis, true)
}

/// For people: the local time with its offset, in a form that [`parse`] takes.
pub fn local(millis: u64) -> String {
    instant(millis).with_timezone(&Local).to_rfc3339_opts(SecondsFormat::Millis, true)
}

pub fn length(millis: u64) -> String {
    let unit = [(3_600_000, 60_000), (10_000, 1000)].into_iter().find(|(from, _)| millis >= *from);
    let rounded = unit.map_or(millis, |(_, unit)| millis - millis % unit);
    humantime::format_duration(Duration::from_millis(rounded)).to_string()
}

pub fn parse(text: &str) -> anyhow::Result<u64> {
    let time = parse_at(text, &Local::now())?;
    time.timestamp_millis().try_into().context("that is before 1970")
}

/// A time without a zone is local, and one without a date is the latest that has passed.
fn parse_at<Z: TimeZone>(text: &str, now: &DateTime<Z>) -> anyhow::Result<DateTime<Utc>> {
    let text = text.trim().to_uppercase();
    if text == "NOW" {
        return Ok(now.to_utc());
    }
    if let Some(length) = text.strip_suffix("AGO") {
        let length = chrono::Duration::from_std(duration::any(length.trim()).context(FORMS)?).ok();
        return length.and_then(|length| now.to_utc().checked_sub_signed(length)).context("that is too long ago");
    }
    let text = text.replace("UTC", "Z").replacen('T', " ", 1);
    let Some(zone_at) = text.rfind(['Z', '+', '-']).filter(|at| text[..*at].contains(':')) else {
        return in_zone(&text, now);
    };
    let (time, zone) = text.split_at(zone_at);
    let zone =
        DateTime::parse_from_str(&format!("2000-01-01 00:00 {zone}"), "%F %R %#z").map_err(|_| anyhow!(FORMS))?;
    in_zone(time.trim(), &now.with_timezone(zone.offset()))
}

fn in_zone<Z: TimeZone>(text: &str, now: &DateTime<Z>) -> anyhow::Result<DateTime<Utc>> {
    let clock = |text: &str| ["%T%.f", "%R"].into_iter().find_map(|form| NaiveTime::parse_from_str(text, form).ok());
    let naive = match text.split_once(' ') {
        Some((date, time)) => NaiveDate::parse_from_str(date, "%F").ok().zip(clock(time.trim())),
        None => clock(text).map(|time| (now.date_naive() - Days::new((time > now.time()).into()), time)),
    };
    let (date, time) = naive.context(FORMS)?;
    let time = now.timezone().from_local_datetime(&NaiveDateTime::new(date, time)).single();
    Ok(time.context("the clocks changed at that local time, so add its offset, such as +01:00")?.to_utc())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_taken_as_people_type_them() {
        let now = DateTime::parse_from_rfc3339("2027-01-04T10:00:00+02:00").unwrap();
        let parsed = |text| parse_at(text, &now).map(|time| time.format("%d %T%.f").to_string());
        for (text, utc) in [
            ("03:00", "04 01:00:00"),
            (" 3:00:15.250\r", "04 01:00:15.250"),
            ("23:00", "03 21:00:00"),
            ("03:00 utc", "04 03:00:00"),
            ("09:00Z", "03 09:00:00"),
            ("2027-01-02 03:00", "02 01:00:00"),
            ("2027-01-02t03:00:00z", "02 03:00:00"),
            ("2027-01-02T03:00:00.001-05:00", "02 08:00:00.001"),
            ("2027-01-02 03:00 +0530", "01 21:30:00"),
            ("now", "04 08:00:00"),
            ("1H 30M ago", "04 06:30:00"),
        ] {
            assert_eq!(parsed(text).unwrap(), utc, "{text}");
        }
        for text in ["", "3", "25:00", "2027-01-02", "yesterday", "ago", "03:00 CET", "03:00+"] {
            assert!(parsed(text).unwrap_err().to_string().contains("20m ago"), "{text}");
        }
    }
}
