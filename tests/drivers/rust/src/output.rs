use std::{
    fmt::Display,
    io::{self, Write},
    time::Duration,
};

use rustix::time::{ClockId, clock_gettime};
use tenure_client::{Error, Result};

pub fn now() -> Duration {
    clock_gettime(ClockId::Monotonic).try_into().expect("the clock is not negative")
}

pub fn print(event: &str, group: &str, fields: &[&dyn Display]) {
    print_at(now(), event, group, fields);
}

pub fn print_at(time: Duration, event: &str, group: &str, fields: &[&dyn Display]) {
    let mut words = vec![event.to_owned(), group.to_owned()];
    words.extend(fields.iter().map(ToString::to_string));
    let words: Vec<&str> = words.iter().map(|word| if word.is_empty() { "-" } else { word }).collect();
    let line = format!("{} {}\n", words.join(" "), time.as_nanos());
    io::stdout().write_all(line.as_bytes()).expect("someone reads the output");
}

pub fn error(group: &str, error: &Error) {
    let mut code = String::new();
    for letter in format!("{:?}", error.code()).chars() {
        if letter.is_uppercase() && !code.is_empty() {
            code.push('_');
        }
        code.push(letter.to_ascii_uppercase());
    }
    print("error", group, &[&code, &error.to_string().replace('\n', " ")]);
}

/// Prints the error, if it is one.
pub fn check<T>(group: &str, result: Result<T>) -> Option<T> {
    result.inspect_err(|cause| error(group, cause)).ok()
}
