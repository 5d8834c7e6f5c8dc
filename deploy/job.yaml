# An allreduce among four pods of one GPU each. Set the image, and then:
#
#   kubectl create secret generic p2pbench --from-literal=token="$(head -c 24 /dev/urandom | base64)"
#   kubectl apply --filename deploy/job.yaml
#   kubectl logs --follow --tail=-1 --selector job-name=p2pbench,batch.kubernetes.io/job-completion-index=0

# Gives each pod a name in DNS.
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
  # A pod that fails is not started again, and does not end the others before rank 0 has reported it.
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
          # The wait includes the time in which other pods are scheduled and pull the image.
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
              # Add your cluster's RDMA resource, or NCCL uses the pod's ordinary network.
              nvidia.com/gpu: 1
          securityContext:
            capabilities:
              # RDMA pins memory.
              add: [IPC_LOCK]
          volumeMounts:
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - name: shm
          emptyDir: {medium: Memory}
