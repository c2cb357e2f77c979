//! Keeps out web pages from other origins. Any page can make a browser send requests to loopback, and the browser adds
//! its user's credentials.

use std::net::IpAddr;

use anyhow::ensure;
use axum::http::{
    HeaderMap, HeaderValue, Method, Version,
    header::{CONTENT_TYPE, HOST, ORIGIN, X_CONTENT_TYPE_OPTIONS},
    request::Parts,
    uri::Authority,
};

use super::{Denial, Entrance};

pub fn host_name(text: &str) -> anyhow::Result<String> {
    let name = text.trim_end_matches('.').to_lowercase();
    let is_name = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte));
    ensure!(is_name, "give a host name alone, without a scheme, a port or a wildcard");
    Ok(name)
}

fn header<'a>(request: &'a Parts, name: &str) -> Option<&'a [u8]> {
    request.headers.get(name).map(HeaderValue::as_bytes)
}

/// Whether the request is gRPC, and not gRPC-Web. A page can send such a request to another origin only after a CORS
/// preflight, which this broker fails.
pub fn is_grpc(request: &Parts) -> bool {
    let subtype = header(request, CONTENT_TYPE.as_str()).and_then(|kind| kind.strip_prefix(b"application/grpc"));
    request.version == Version::HTTP_2
        && request.method == Method::POST
        && matches!(subtype, Some([] | [b'+' | b';', ..]))
}

/// Refuses a gRPC call that a browser has made. Browsers name the origin of each POST, and no page has a use for gRPC.
pub fn check_call(request: &Parts) -> Result<(), Denial> {
    if request.headers.contains_key(ORIGIN) || request.headers.contains_key("sec-fetch-site") {
        return Err(Denial::forbidden("web pages may not make gRPC calls"));
    }
    Ok(())
}

pub fn check_page(request: &Parts, entrance: Entrance, allowed_hosts: &[String]) -> Result<(), Denial> {
    let host = request.uri.authority().map(|host| host.as_str().as_bytes()).or(header(request, HOST.as_str()));
    // This defeats DNS rebinding: a page whose host name is pointed at 127.0.0.1 would have the same origin as the
    // broker. With TLS, the certificate prevents that.
    if entrance == Entrance::Loopback && host.is_some_and(|host| !is_ours(host, allowed_hosts)) {
        return Err(Denial::forbidden("this host name is not the broker's; use localhost, or give --allow-host"));
    }
    // Browsers leave out Sec-Fetch-Site on plain HTTP beyond loopback. They do send Origin whenever a page could read
    // the response.
    let is_foreign = match (header(request, "sec-fetch-site"), header(request, ORIGIN.as_str())) {
        (Some(site), _) => !matches!(site, b"same-origin" | b"none"),
        (None, Some(origin)) => !host.is_some_and(|host| origin.ends_with(&[b"://", host].concat())),
        (None, None) => false,
    };
    let follows_link = request.uri.path() == "/"
        && header(request, "sec-fetch-mode") == Some(b"navigate")
        && header(request, "sec-fetch-dest") == Some(b"document");
    if is_foreign && !follows_link {
        return Err(Denial::forbidden("pages of other origins may not use this broker"));
    }
    Ok(())
}

/// How a refusal asks for credentials. To a Basic challenge a browser answers with its own prompt, which cannot say why a
/// token was refused, so the dashboard's data never has one.
pub fn challenge(request: &Parts) -> &'static str {
    if request.uri.path().starts_with("/api/") { r#"Bearer realm="Tenure""# } else { r#"Basic realm="Tenure""# }
}

fn is_ours(host: &[u8], allowed_hosts: &[String]) -> bool {
    let Ok(host) = Authority::try_from(host) else { return false };
    host.host().trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        || host_name(host.host()).is_ok_and(|name| name == "localhost" || allowed_hosts.contains(&name))
}

/// Tells the browser to keep the response from other origins' scripts, styles and images.
pub fn isolate(headers: &mut HeaderMap) {
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert("cross-origin-resource-policy", HeaderValue::from_static("same-origin"));
}
