# The operator with the installer's boot image. Servers are x86-64, and so is this build.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --bin machineops
RUN MACHINEOPS_CACHE=/cache hack/images installer

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /cache/images/installer.iso /usr/share/machineops/
COPY --from=build /source/target/release/machineops /usr/local/bin/
USER 65532:65532
ENTRYPOINT ["machineops"]
