# Four shards as an Indexed Job (Kubernetes 1.33 or later), from the image of the Dockerfile here.
# A pod that is evicted resumes from its folder. When the Job has ended, run this wherever the
# volume is mounted:
#   linchpin merge /out/JOB_NAME/shard-* --out /out/JOB_NAME/merged
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: linchpin
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 50Gi
---
apiVersion: batch/v1
kind: Job
metadata:
  # The name is also the folder, so give each night a name of its own.
  name: linchpin-night-1
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  backoffLimitPerIndex: 3
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
      # A verdict: trying again would not change it, and the other shards go on.
      - action: FailIndex
        onExitCodes:
          operator: In
          values: [1, 2, 3]
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 120
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
      containers:
        - name: campaign
          image: linchpin-nightly # Push it to your registry, and name it here.
          command: [tini, --, sh, -c]
          args:
            - >-
              exec linchpin campaign campaign.toml --time 8h --jobs 2 --minimize 10m
              --shard "$(expr $JOB_COMPLETION_INDEX + 1)/4"
              --out "/out/$JOB_NAME/shard-$(expr $JOB_COMPLETION_INDEX + 1)"
          env:
            - name: JOB_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['batch.kubernetes.io/job-name']
          resources:
            requests:
              cpu: "2"
              memory: 2Gi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: out
              mountPath: /out
      volumes:
        - name: out
          persistentVolumeClaim:
            claimName: linchpin
