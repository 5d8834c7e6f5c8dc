# An image with p2pbench and NCCL, for NVIDIA GPUs. The container runtime adds the driver.
# Build it from the repository's root:
#
#   docker build --file deploy/Dockerfile --tag p2pbench .

FROM rust:1.94-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /built

FROM python:3.13-slim-bookworm AS nccl
RUN pip install --no-cache-dir --no-deps --target /wheel nvidia-nccl-cu12==2.32.3

FROM debian:bookworm-slim
# NCCL needs these for InfiniBand and RoCE. They are not pinned, because Debian removes superseded versions.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ibverbs-providers libibverbs1 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=nccl /wheel/nvidia/nccl/lib/libnccl.so.2 /usr/lib/
COPY --from=build /built/bin/p2pbench /usr/local/bin/
# The "utility" capability provides NVML. Some Kubernetes clouds mount the driver's libraries under /usr/local/nvidia.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64
ENTRYPOINT ["p2pbench"]
