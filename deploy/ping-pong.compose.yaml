# Runs `p2pbench ping` and `p2pbench pong` in two containers, on GPUs 0 and 1 of one NVIDIA machine:
#
#   docker compose --file deploy/ping-pong.compose.yaml up --build

x-side: &side
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  # The two find each other through /dev/shm. CUDA IPC also needs each to see the other's process and GPU.
  ipc: host
  pid: host
  network_mode: none
  deploy:
    resources:
      reservations:
        devices:
          - driver: nvidia
            device_ids: ["0", "1"]
            capabilities: [gpu]

services:
  ping:
    <<: *side
    command: [ping, --device, "cuda:0"]
  pong:
    <<: *side
    command: [pong, --device, "cuda:1"]
