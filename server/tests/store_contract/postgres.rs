//! One real PostgreSQL server for all tests of this process.

use std::{
    io::{BufRead, BufReader},
    net::TcpListener,
    process::{Child, Command, Stdio},
    sync::LazyLock,
};

/// Nothing drops a static, so the shell cleans up when its input ends, which is when this process does.
const SERVE_UNTIL_END_OF_INPUT: &str = r#"
    PATH=$(ls -dv /usr/lib/postgresql/*/bin | tail -n 1):$PATH
    data=$(mktemp -d)
    initdb --no-sync --auth=trust --username=tenure --locale=C "$data" >/dev/null &&
        pg_ctl start -D "$data" -l "$data/log" -o "-F -p $1 -h 127.0.0.1 -k $data" >/dev/null &&
        echo ready && read -r _
    pg_ctl stop -D "$data" -m immediate >/dev/null
    rm -r "$data"
"#;

static SERVER: LazyLock<(u16, Child)> = LazyLock::new(|| {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let mut shell = Command::new("setpriv");
    // PostgreSQL refuses to run as root.
    if rustix::process::getuid().is_root() {
        shell.args(["--reuid=65534", "--regid=65534", "--clear-groups"]);
    }
    shell.args(["sh", "-c", SERVE_UNTIL_END_OF_INPUT, "sh", &port.to_string()]).current_dir("/");
    let mut server = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let is_ready = BufReader::new(server.stdout.take().unwrap()).lines().next().is_some();
    assert!(is_ready, "PostgreSQL does not start: run tests/install-packages");
    (port, server)
});

/// The flags for a schema of its own.
pub fn fresh_schema() -> [String; 2] {
    let url = format!("--postgres=postgres://tenure@127.0.0.1:{}/postgres", SERVER.0);
    [url, format!("--postgres-schema=test_{:016x}", rand::random::<u64>())]
}
