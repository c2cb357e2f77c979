//! Reads the command line and the variables, with one set of rules for every option.
//!
//! Files and templates add spaces, carriage returns and byte order marks, and leave variables empty. All of that is
//! taken out here, before any option's parser sees it.

use std::{env, ffi::OsString};

use clap::{Arg, ArgAction, Command, Parser, builder::BoolishValueParser, error::ErrorKind};

/// The options whose values are users' data, in which a space counts.
const VERBATIM: [&str; 2] = ["value", "prefix"];
/// The variables that are read without the parser.
const OTHER_VARIABLES: [&str; 2] = ["TENURE_BROKER", "TENURE_BEARER_TOKEN"];

/// Exits on a mistake, as [`Parser::parse`] does.
///
/// # Safety
///
/// It changes the environment, so no other thread may be running.
pub unsafe fn parse<P: Parser>() -> P {
    let words: Vec<_> = env::args_os().collect();
    let outline = P::command();
    let words = match words.get(1).and_then(|name| outline.find_subcommand(trim(name.to_str()?))) {
        Some(command) => {
            // SAFETY: the caller vouches for it.
            unsafe { clean_variables(command) };
            clean_words(command, words)
        }
        None => words,
    };
    if let Some(place) = stray_secret(&outline, &words) {
        let message =
            format!("{place} looks like a PostgreSQL URL or its password; give the whole URL to --postgres\n");
        clap::Error::raw(ErrorKind::InvalidValue, message).exit();
    }
    // A command reads its variables when it is built, so this one is built afresh.
    let mut command = P::command().mut_subcommands(|command| command.mut_args(in_any_case));
    let matches = command.clone().get_matches_from(words);
    P::from_arg_matches(&matches).unwrap_or_else(|error| error.format(&mut command).exit())
}

pub fn trim(text: &str) -> &str {
    text.trim_matches(|it: char| it.is_whitespace() || it == '\u{feff}')
}

/// Says where a URL for `--postgres`, or its password, has been put instead. Any other error would quote it.
fn stray_secret(outline: &Command, words: &[OsString]) -> Option<String> {
    let is_secret = |text: &OsString| {
        let text = text.to_string_lossy().to_lowercase();
        text.contains("postgres://") || text.contains("postgresql://") || text.starts_with("password=")
    };
    let is_for_url = |option: &Arg| option.get_long() == Some("postgres");
    let Some(command) = outline.find_subcommand(words.get(1)?) else {
        return is_secret(&words[1]).then(|| "the first argument".into());
    };
    // The other commands take users' data, which may well be such a URL.
    command.get_arguments().find(|option| is_for_url(option))?;
    let is_in_place =
        |at: usize| words[at - 1] == "--postgres" || words[at].to_string_lossy().starts_with("--postgres=");
    if let Some(at) = (2..words.len()).find(|&at| is_secret(&words[at]) && !is_in_place(at)) {
        return Some(format!("argument {at}"));
    }
    let mut variables = command.get_arguments().filter(|option| !is_for_url(option)).filter_map(Arg::get_env);
    variables.find(|name| env::var_os(name).is_some_and(|it| is_secret(&it))).map(|name| name.to_string_lossy().into())
}

fn in_any_case(option: Arg) -> Arg {
    match option.get_action() {
        ArgAction::SetTrue => option.value_parser(BoolishValueParser::new()),
        _ => option.ignore_case(true),
    }
}

fn clean_value(option: &Arg, value: &str) -> String {
    match option.get_value_delimiter() {
        _ if VERBATIM.contains(&option.get_id().as_str()) => value.into(),
        Some(comma) => {
            let items: Vec<_> = value.split(comma).map(trim).filter(|item| !item.is_empty()).collect();
            items.join(&comma.to_string())
        }
        None => trim(value).into(),
    }
}

/// Names are trimmed too, since a file's byte order mark sticks to its first name.
unsafe fn clean_variables(command: &Command) {
    for (written, value) in env::vars_os() {
        let (Some(name), Some(value)) = (written.to_str().map(trim), value.to_str()) else { continue };
        let value = match command.get_arguments().find(|option| option.get_env().is_some_and(|it| it == name)) {
            Some(option) => clean_value(option, value),
            None if OTHER_VARIABLES.contains(&name) => trim(value).into(),
            None => continue,
        };
        // SAFETY: the caller of `parse` vouches that this is the only thread.
        unsafe {
            env::remove_var(&written);
            if !value.is_empty() {
                env::set_var(name, value);
            }
        }
    }
}

/// Trims the command's name, its options and their values. Groups, ids and all that follows `--` stay as they are.
fn clean_words(command: &Command, mut words: Vec<OsString>) -> Vec<OsString> {
    words[1] = command.get_name().into();
    let mut awaiting_value = None;
    for word in words[2..].iter_mut().take_while(|word| *word != "--") {
        let (owner, Some(text)) = (awaiting_value.take(), word.to_str()) else { continue };
        if let Some(option) = owner {
            *word = clean_value(option, text).into();
            continue;
        }
        let (flag, value) = text.split_once('=').map_or((text, None), |(flag, value)| (flag, Some(value)));
        let Some(long) = trim(flag).strip_prefix("--") else { continue };
        let Some(option) = command.get_arguments().find(|option| option.get_long() == Some(long)) else { continue };
        *word = match value {
            Some(value) => format!("--{long}={}", clean_value(option, value)).into(),
            None => {
                awaiting_value = option.get_action().takes_values().then_some(option);
                format!("--{long}").into()
            }
        };
    }
    words
}
