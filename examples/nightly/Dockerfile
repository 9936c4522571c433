# linchpin with Debian's etcd. From the root of the repository:
#   docker build --file examples/nightly/Dockerfile --tag linchpin-nightly .
#   docker run --rm --volume night:/out linchpin-nightly campaign campaign.toml --time 8h --out /out/1
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked

FROM debian:bookworm-slim
# tini reaps the guard processes that outlive a run by a moment.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends etcd-server tini \
    && rm -rf /var/lib/apt/lists/* \
    && install --directory --owner 1000 --group 1000 /out
COPY --from=build /source/target/release/linchpin /usr/local/bin/
WORKDIR /campaign
COPY examples/nightly/campaign.toml .
# It needs no root and no capability.
USER 1000:1000
ENTRYPOINT ["tini", "--", "linchpin"]
CMD ["campaign", "campaign.toml", "--out", "/out/campaign"]
