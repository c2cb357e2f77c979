//! One real ZooKeeper server for all tests of this process.

use std::{
    env, fs,
    net::TcpListener,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::LazyLock,
};

/// Nothing drops a static, so the shell cleans up when its input ends, which is when this process does.
const SERVE_UNTIL_END_OF_INPUT: &str = r#"
    java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Dorg.slf4j.simpleLogger.defaultLogLevel=error -cp "$1/*" \
        org.apache.zookeeper.server.ZooKeeperServerMain "$2/zoo.cfg" &
    read -r _
    kill -9 $!
    wait
    rm -r "$2"
"#;

static SERVER: LazyLock<(u16, Child)> = LazyLock::new(|| {
    let default_tools = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../.tools");
    let jars = env::var_os("TENURE_TOOLS").map_or_else(default_tools, PathBuf::from).join("jars/current");
    assert!(jars.is_dir(), "ZooKeeper's jars are not in {}: run tests/setup", jars.display());
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let folder = tempfile::tempdir().unwrap().keep();
    let settings = format!(
        "dataDir={}\nclientPort={port}\nclientPortAddress=127.0.0.1\ntickTime=2000\nmaxClientCnxns=0\n\
         admin.enableServer=false\nforceSync=no\npreAllocSize=1024\n",
        folder.display()
    );
    fs::write(folder.join("zoo.cfg"), settings).unwrap();
    let mut shell = Command::new("sh");
    shell.args(["-c", SERVE_UNTIL_END_OF_INPUT, "sh"]).args([jars, folder]);
    (port, shell.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap())
});

/// A connect string with a chroot of its own. The server may still be starting.
pub fn fresh_chroot() -> String {
    format!("127.0.0.1:{}/{:016x}", SERVER.0, rand::random::<u64>())
}
