# ping and pong in two containers, on GPUs 0 and 1 of one NVIDIA machine:
#
#   docker compose --file deploy/ping-pong.compose.yaml up --build

x-side: &side
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  # They meet in /dev/shm, and each opens the other's GPU memory, for which it must see that process and that GPU.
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
