//! Why a command cannot start.

use std::ffi::OsStr;
use std::path::Path;
use std::{env, fs, io};

use rustix::fs::Access;

use crate::cli::exit::Failure;

const CANNOT_EXECUTE: u8 = 126;
const NOT_FOUND: u8 = 127;

/// Finds a missing program before joining, rather than on the day that a standby is needed.
pub fn check(program: &OsStr) -> Result<(), Failure> {
    let found = if program.as_encoded_bytes().contains(&b'/') {
        executable(program.as_ref())
    } else {
        // Without PATH, only the C library knows where it will look.
        let Some(path) = env::var_os("PATH") else { return Ok(()) };
        let in_path = env::split_paths(&path).any(|folder| executable(&folder.join(program)).is_ok());
        if in_path { Ok(()) } else { Err(io::Error::new(io::ErrorKind::NotFound, "no such program in PATH")) }
    };
    found.map_err(|cause| failure(program, &cause, ""))
}

/// For a program that passed [`check`].
pub fn cannot_start(program: &OsStr, cause: io::Error) -> Failure {
    let missing = cause.kind() == io::ErrorKind::NotFound;
    failure(program, &cause, if missing { "; check its #! line for a wrong path or a carriage return" } else { "" })
}

fn failure(program: &OsStr, cause: &io::Error, hint: &str) -> Failure {
    let status = if cause.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { CANNOT_EXECUTE };
    Failure { status, message: format!("cannot start {program:?}: {cause}{hint}") }
}

fn executable(path: &Path) -> io::Result<()> {
    if fs::metadata(path)?.is_dir() {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    Ok(rustix::fs::access(path, Access::EXEC_OK)?)
}
