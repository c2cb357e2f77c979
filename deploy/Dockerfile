# From the repository's root: docker build -f deploy/Dockerfile -t tenure .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY clients/rust clients/rust
COPY proto proto
COPY server server
COPY tests tests
RUN cargo build --release --locked

FROM debian:bookworm-slim
# The client commands and PostgreSQL's TLS trust the system's authorities.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
# Mount a volume here to keep the embedded store.
RUN install -d -o 65532 -g 65532 /var/lib/tenure
ENV TENURE_DATA_DIR=/var/lib/tenure
COPY --from=build /src/target/release/tenure /usr/local/bin/tenure
USER 65532:65532
# Whatever its arguments, the broker starts only with TENURE_ZOOKEEPER or TENURE_POSTGRES, or with
# TENURE_EMBEDDED=true if it is alone.
ENV TENURE_REQUIRE_STORE=true
EXPOSE 7470
ENTRYPOINT ["tenure"]
CMD ["serve", "--listen=0.0.0.0:7470"]
