# p2pbench with NCCL, for NVIDIA GPUs. The container runtime adds the driver. From the repository's root:
#
#   docker build --file deploy/Dockerfile --tag p2pbench .

FROM rust:1.94-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /built

FROM python:3.13-slim-bookworm AS nccl
RUN pip install --no-cache-dir --no-deps --target /wheel nvidia-nccl-cu12==2.32.3

FROM debian:bookworm-slim
# NCCL loads these to use InfiniBand and RoCE. Debian drops a version when it publishes the next, so none is pinned.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ibverbs-providers libibverbs1 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=nccl /wheel/nvidia/nccl/lib/libnccl.so.2 /usr/lib/
COPY --from=build /built/bin/p2pbench /usr/local/bin/
# "utility" brings NVML. Kubernetes mounts the driver's libraries under /usr/local/nvidia on some clouds.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64
ENTRYPOINT ["p2pbench"]
