# From the repository's root: docker build --file deploy/Dockerfile --tag weir .

# This image has the C compiler, make and perl that librdkafka, SQLite and OpenSSL are built with.
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked --package weir \
    && install -D target/release/weir /out/weir \
    && mkdir /out/data

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/weir /usr/local/bin/
COPY --from=build --chown=65532:65532 /out/data /var/lib/weir
# The OpenSSL inside weir does not know where Debian keeps its certificates.
ENV SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt
USER 65532:65532
WORKDIR /var/lib/weir
EXPOSE 8080
ENTRYPOINT ["weir"]
CMD ["run", "--config", "/etc/weir/weir.yaml"]
