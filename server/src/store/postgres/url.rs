//! The URLs that libpq takes, and that managed services hand out.
//!
//! No error here quotes a value from the URL, since a slip in typing can put the password anywhere in it.

use std::{fmt, net::IpAddr, path::PathBuf, time::Duration};

use anyhow::{Context, anyhow, bail, ensure};
use percent_encoding::percent_decode_str;
use tokio_postgres::config::{ChannelBinding, SslNegotiation};

use super::tls::{Mode, Settings};

const DEFAULT_PORT: u16 = 5432;
const ENCODING_ADVICE: &str = "write @ / ? # and % in a password as %40 %2F %3F %23 and %25";
const STRAY_PARAMETER: &str = "a parameter is out of place; write ? before the first and & before each of the others";
/// The parameters of libpq that Tenure refuses, at least with some values. Any other name may be part of a password.
const REFUSED: &str = "channel_binding gssencmode hostaddr krbsrvname passfile replication require_auth requirepeer service \
                       ssl sslcertmode sslcompression sslcrl sslcrldir sslnegotiation sslpassword target_session_attrs";

/// A host name, an IP address, or the directory of a Unix socket.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Server {
    pub host: String,
    pub port: u16,
}

impl Server {
    pub fn is_socket(&self) -> bool {
        self.host.starts_with('/')
    }

    pub fn is_local(&self) -> bool {
        let is_loopback = self.host.parse::<IpAddr>().is_ok_and(|address| address.to_canonical().is_loopback());
        is_loopback || self.is_socket() || self.host.eq_ignore_ascii_case("localhost")
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

pub struct Url {
    pub servers: Vec<Server>,
    pub tls: Settings,
    /// All other settings, which are the same for each server.
    pub login: tokio_postgres::Config,
}

impl Url {
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let is_scheme = |scheme: &str| ["postgres", "postgresql"].contains(&&*scheme.to_lowercase());
        let (_, rest) = (text.trim().split_once("://").filter(|(scheme, _)| is_scheme(scheme)))
            .context("it must look like postgres://USER@HOST:PORT/DATABASE")?;
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
        ensure!(!database.contains('@'), "it has an @ after a /; {ENCODING_ADVICE}");
        let (credentials, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        // These three are shown in logs, and so are the values of most parameters.
        ensure!(![user, hosts, database].iter().any(|part| part.contains('=')), STRAY_PARAMETER);

        let mut url = Self { servers: Vec::new(), tls: Settings::default(), login: tokio_postgres::Config::new() };
        url.login.application_name("tenure").connect_timeout(Duration::from_secs(2));
        for host in hosts.split(',').filter(|host| !host.trim().is_empty()) {
            url.servers.push(server(host.trim())?);
        }
        let mut settings = vec![("user", user), ("password", password), ("dbname", database)];
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let is_word = |key: &str| key.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_');
            let setting = pair.split_once('=').filter(|(key, _)| is_word(key));
            settings.push(setting.with_context(|| format!("a parameter is not NAME=VALUE; {ENCODING_ADVICE}"))?);
        }
        // These two come last, because they amend the hosts and the sslmode.
        settings.sort_by_key(|(key, _)| ["port", "sslrootcert"].contains(&&*key.to_lowercase()));
        for (key, value) in settings.into_iter().filter(|(_, value)| !value.is_empty()) {
            let (key, value) = (key.to_lowercase(), decode(value)?);
            ensure!(key == "password" || !value.to_lowercase().contains("password="), STRAY_PARAMETER);
            url.set(&key, value)?;
        }
        ensure!(!url.servers.is_empty(), "it names no host");
        Ok(url)
    }

    fn set(&mut self, key: &str, value: String) -> anyhow::Result<()> {
        let Self { servers, tls, login } = self;
        match (key, &*value.to_lowercase()) {
            ("user", _) => _ = login.user(value),
            ("password", _) => _ = login.password(value),
            ("dbname", _) => _ = login.dbname(value),
            ("options", _) => _ = login.options(value),
            ("application_name", _) => _ = login.application_name(value),
            ("host", _) => {
                *servers = value.split(',').map(|host| Server { host: host.into(), port: DEFAULT_PORT }).collect();
            }
            ("port", _) => {
                let ports = value.split(',').map(port).collect::<Result<Vec<_>, _>>()?;
                ensure!([1, servers.len()].contains(&ports.len()), "give one port, or one for each host");
                servers.iter_mut().zip(ports.into_iter().cycle()).for_each(|(server, port)| server.port = port);
            }
            ("sslmode", "disable") | ("ssl", "false") => tls.mode = Some(Mode::Disable),
            ("sslmode", "allow" | "prefer") => tls.mode = Some(Mode::Prefer),
            ("sslmode", "require") => tls.mode = Some(Mode::Require),
            ("sslmode", "verify-ca") => tls.mode = Some(Mode::VerifyCa),
            ("sslmode", "verify-full") => tls.mode = Some(Mode::VerifyFull),
            ("sslmode", _) => bail!("sslmode must be disable, allow, prefer, require, verify-ca or verify-full"),
            ("ssl", "true") => _ = tls.mode.get_or_insert(Mode::VerifyFull),
            ("sslrootcert", "system") => tls.mode = Some(Mode::VerifyFull),
            ("sslrootcert", _) => tls.authority = Some(PathBuf::from(value)),
            ("sslcert", _) => tls.certificate = Some(PathBuf::from(value)),
            ("sslkey", _) => tls.key = Some(PathBuf::from(value)),
            ("sslnegotiation", "direct") => _ = login.ssl_negotiation(SslNegotiation::Direct),
            ("channel_binding", "require") => _ = login.channel_binding(ChannelBinding::Require),
            ("channel_binding", "disable") => _ = login.channel_binding(ChannelBinding::Disable),
            // The broker does these things anyway, or in its own way.
            ("sslnegotiation", "postgres")
            | ("channel_binding", "prefer")
            | ("gssencmode", "disable" | "prefer")
            | ("target_session_attrs", "any" | "read-write" | "primary")
            | ("connect_timeout" | "load_balance_hosts" | "sslsni" | "client_encoding" | "pgbouncer", _) => {}
            _ if key.starts_with("keepalives") || key == "tcp_user_timeout" => {}
            ("schema" | "currentschema" | "search_path", _) => bail!("name the schema with --postgres-schema"),
            _ if REFUSED.split(' ').any(|name| name == key) => bail!("Tenure cannot work with this {key}"),
            _ => bail!("Tenure does not know one of its parameters; check their names, and {ENCODING_ADVICE}"),
        }
        Ok(())
    }
}

fn server(text: &str) -> anyhow::Result<Server> {
    let (host, digits) = match text.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((address, rest)) => (address, rest.strip_prefix(':').unwrap_or(rest)),
        None => text.split_once(':').unwrap_or((text, "")),
    };
    let host = if host.is_empty() { "localhost".into() } else { decode(host)? };
    Ok(Server { host, port: if digits.is_empty() { DEFAULT_PORT } else { port(digits)? } })
}

fn port(digits: &str) -> anyhow::Result<u16> {
    let port = digits.trim().parse().ok().filter(|port| *port != 0);
    port.with_context(|| format!("a port is not a number from 1 to 65535; {ENCODING_ADVICE}"))
}

fn decode(text: &str) -> anyhow::Result<String> {
    let decoded = percent_decode_str(text).decode_utf8();
    Ok(decoded.map_err(|_| anyhow!("it is not UTF-8 once it is decoded; {ENCODING_ADVICE}"))?.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn servers(text: &str) -> Vec<String> {
        Url::parse(text).unwrap().servers.iter().map(Server::to_string).collect()
    }

    #[test]
    fn servers_are_named_as_for_libpq() {
        assert_eq!(servers(" PostgreSQL://a, b:1,[::1]:2,[::2]/db\r\n"), ["a:5432", "b:1", "[::1]:2", "[::2]:5432"]);
        assert_eq!(servers("postgres:///db?port=7&host=a,b"), ["a:7", "b:7"]);
        assert_eq!(servers("postgres://%2Frun%2Fpostgresql/db"), ["/run/postgresql:5432"]);
    }

    #[test]
    fn a_managed_service_s_url_is_understood() {
        let text = "postgresql://me%40shop:p%2Fw@x:y+z@db.example:25060/main?sslmode=Require&channel_binding=require";
        let Url { login, tls, servers } = Url::parse(text).unwrap();
        assert_eq!((login.get_user(), login.get_password()), (Some("me@shop"), Some(&b"p/w@x:y+z"[..])));
        assert_eq!((login.get_dbname(), tls.mode, servers[0].is_local()), (Some("main"), Some(Mode::Require), false));
    }

    #[test]
    fn no_error_quotes_a_password() {
        for password in ["sesame/x", "12/sesame", "sesame?x", "12?sesame", "12?sesame.=x", "%ffsesame"] {
            let error = Url::parse(&format!("postgres://me:{password}@host/db")).err().expect(password);
            assert!(!format!("{error:#}").contains("sesame"), "{error:#}");
        }
    }
}
