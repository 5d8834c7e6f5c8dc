# Times allreduce on four pods with one GPU each. Set `image` below, and then run:
#
#   kubectl create secret generic p2pbench --from-literal=token="$(head -c 24 /dev/urandom | base64)"
#   kubectl apply --filename deploy/job.yaml
#   kubectl logs --follow --tail=-1 --selector job-name=p2pbench,batch.kubernetes.io/job-completion-index=0

# A headless service gives each pod a DNS name, by which the other ranks find rank 0.
apiVersion: v1
kind: Service
metadata:
  name: p2pbench
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    job-name: p2pbench
---
apiVersion: batch/v1
kind: Job
metadata:
  name: p2pbench
spec:
  completionMode: Indexed
  # These two and WORLD_SIZE must be equal.
  completions: 4
  parallelism: 4
  # Do not restart a failed pod, and keep the other pods running so that rank 0 can report the failure.
  backoffLimitPerIndex: 0
  activeDeadlineSeconds: 1800
  template:
    spec:
      subdomain: p2pbench
      restartPolicy: Never
      automountServiceAccountToken: false
      containers:
        - name: p2pbench
          image: registry.example/p2pbench:latest
          # --wait must cover the time that the other pods need to be scheduled and to pull the image.
          args: [sweep, --join, --wait, 10m, --sizes, 1M..1G]
          env:
            - name: WORLD_SIZE
              value: "4"
            - name: P2PBENCH_TOKEN
              valueFrom:
                secretKeyRef: {name: p2pbench, key: token}
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          resources:
            limits:
              # Add your cluster's RDMA resource here. Without it, NCCL uses the pod's ordinary network.
              nvidia.com/gpu: 1
          securityContext:
            capabilities:
              # RDMA needs this to pin memory.
              add: [IPC_LOCK]
          volumeMounts:
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - name: shm
          emptyDir: {medium: Memory}
