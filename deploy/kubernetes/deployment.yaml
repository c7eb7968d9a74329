# Pods keep nothing: Kafka hands out the work, and HBase holds the state.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: weir
  labels:
    app.kubernetes.io/name: weir
spec:
  replicas: 3
  # Each pod that comes or goes moves work, so they change one at a time.
  minReadySeconds: 15
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: weir
  template:
    metadata:
      labels:
        app.kubernetes.io/name: weir
    spec:
      # weir commits and stops within 10 s of SIGTERM.
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: weir
      containers:
        - name: weir
          image: weir
          args: [run, --config, /etc/weir/weir.yaml]
          envFrom:
            - secretRef:
                name: weir-tokens
          ports:
            - name: http
              containerPort: 8080
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          lifecycle:
            # The Service needs a moment to stop sending requests here.
            preStop:
              exec:
                command: [sleep, "5"]
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: config, mountPath: /etc/weir, readOnly: true}
            - {name: scratch, mountPath: /var/lib/weir, subPath: work}
            - {name: scratch, mountPath: /tmp, subPath: tmp}
      volumes:
        - name: config
          configMap:
            name: weir
        - name: scratch
          emptyDir: {}
