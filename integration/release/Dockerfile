# handheld with every toolchain and emulator. Build it from the top of the checkout:
#     docker build --file integration/release/Dockerfile .
FROM rust:1.95-bookworm AS compile
COPY . /source
RUN cargo install --locked --path /source --root /usr/local

FROM rust:1.95-bookworm
COPY --from=compile /usr/local/bin/handheld /usr/local/bin/
# Outside any home, so that every user of the image finds Mono and Java for ARM.
ENV HANDHELD_TOOLS_DIR=/opt/handheld
COPY toolchains/packages.kdl /source/toolchains/
COPY integration/tools.sh /source/integration/
COPY integration/release/toolchains.sh /source/integration/release/
RUN /source/integration/release/toolchains.sh && rm -r /source /var/lib/apt/lists/*
