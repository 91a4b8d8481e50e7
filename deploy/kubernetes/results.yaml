# Where the shards save their runs, and a pod to copy them from: kubectl cp needs a running one with tar.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: loadtest-results
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 5Gi
---
apiVersion: v1
kind: Pod
metadata:
  name: loadtest-results
spec:
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: 1
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    seccompProfile:
      type: RuntimeDefault
  containers:
    - name: reader
      image: busybox:1.37
      command: [sleep, "86400"]
      resources:
        requests: {cpu: 10m, memory: 16Mi}
        limits: {memory: 64Mi}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
      volumeMounts:
        - {name: results, mountPath: /data, readOnly: true}
  volumes:
    - name: results
      persistentVolumeClaim:
        claimName: loadtest-results
