//! Checks each request before it reaches a route, for gRPC and HTTP alike.

use std::sync::Arc;

use axum::{
    Router,
    body::Body,
    extract::Request,
    http::{
        HeaderValue, Method, StatusCode,
        header::{AUTHORIZATION, WWW_AUTHENTICATE},
        request::Parts,
    },
    response::{IntoResponse, Response},
};
use tenure_core::Refusal;
use tonic::{Code, Status};
use tower::ServiceExt;
use tracing::debug;

use super::{
    AccessOptions, Call, Entrance, Visitor, browser,
    routes::{self, Audience},
};
use crate::quota::{Connection, meter};

/// Why a request gets no further, in the terms of both protocols.
pub struct Denial(Code, StatusCode, String);

impl Denial {
    pub(super) fn unidentified(why: impl Into<String>) -> Self {
        Self(Code::Unauthenticated, StatusCode::UNAUTHORIZED, why.into())
    }

    pub(super) fn forbidden(why: &str) -> Self {
        Self(Code::PermissionDenied, StatusCode::FORBIDDEN, why.into())
    }

    fn unknown() -> Self {
        Self(Code::Unimplemented, StatusCode::NOT_FOUND, "nothing is served at this path".into())
    }

    fn over_limit(refusal: Refusal) -> Self {
        Self(Code::ResourceExhausted, StatusCode::TOO_MANY_REQUESTS, refusal.message)
    }

    fn into_response(self, is_grpc: bool, challenge: &'static str) -> Response {
        let Self(code, status, message) = self;
        if is_grpc {
            return Status::new(code, message).into_http();
        }
        let mut response = (status, message + "\n").into_response();
        if status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static(challenge));
        }
        response
    }
}

pub struct Guard {
    routes: Router,
    allowed_hosts: Vec<String>,
}

impl Guard {
    pub fn new(routes: Router, options: &AccessOptions) -> Self {
        Self { routes, allowed_hosts: options.allow_host.clone() }
    }

    /// Handlers find a [`Call`] among the request's extensions.
    pub async fn serve(&self, visitor: &Visitor, connection: &Arc<Connection>, request: Request) -> Response {
        let (head, body) = request.into_parts();
        let (is_grpc, challenge) = (browser::is_grpc(&head), browser::challenge(&head));
        let mut response = self.pass(visitor, connection, head, body, is_grpc).await.unwrap_or_else(|denial| {
            debug!(from = %connection.peer().address(), cause = denial.2, "refused a request");
            denial.into_response(is_grpc, challenge)
        });
        if !is_grpc {
            browser::isolate(response.headers_mut());
        }
        response
    }

    async fn pass(
        &self,
        visitor: &Visitor,
        connection: &Arc<Connection>,
        mut head: Parts,
        body: Body,
        is_grpc: bool,
    ) -> Result<Response, Denial> {
        let stream = connection.open_stream().map_err(Denial::over_limit)?;
        if visitor.entrance == Entrance::WithoutTls {
            let why = "this port serves only TLS; turn TLS on in the client, or write https://";
            return Err(Denial(Code::FailedPrecondition, StatusCode::BAD_REQUEST, why.into()));
        }
        let audience = if is_grpc { Self::rpc(&head) } else { self.page(visitor, &head) }?;
        if audience == Audience::Callers {
            head.extensions.insert(Call::new(visitor, connection.peer().clone(), &head.headers)?);
        }
        head.headers.remove(AUTHORIZATION);
        let body = if is_grpc { meter::request(body, connection.peer()) } else { Body::empty() };
        let Ok(response) = self.routes.clone().oneshot(Request::from_parts(head, body)).await;
        Ok(meter::response(response, stream))
    }

    fn rpc(head: &Parts) -> Result<Audience, Denial> {
        browser::check_call(head)?;
        routes::rpc(head.uri.path()).ok_or_else(Denial::unknown)
    }

    fn page(&self, visitor: &Visitor, head: &Parts) -> Result<Audience, Denial> {
        browser::check_page(head, visitor.entrance, &self.allowed_hosts)?;
        let unsupported = |status, why: &str| Err(Denial(Code::Unimplemented, status, why.into()));
        match routes::page(head.uri.path()) {
            Some(audience) if matches!(head.method, Method::GET | Method::HEAD) => Ok(audience),
            Some(_) => unsupported(StatusCode::METHOD_NOT_ALLOWED, "pages are read-only"),
            None if routes::rpc(head.uri.path()).is_some() => {
                unsupported(StatusCode::UNSUPPORTED_MEDIA_TYPE, "a call is an HTTP/2 POST of application/grpc")
            }
            None => Err(Denial::unknown()),
        }
    }
}
