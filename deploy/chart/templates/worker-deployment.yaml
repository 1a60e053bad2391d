{{- $this := list $ "worker" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "sojourn.metadata" $this | nindent 2 }}
spec:
  {{- if not .Values.keda.enabled }}
  replicas: {{ .Values.worker.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "sojourn.selector" $this | nindent 6 }}
  template:
    {{- include "sojourn.pod" $this | nindent 4 }}
          args: [run]
          ports:
            - name: metrics
              containerPort: {{ .Values.worker.metricsPort }}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 90
          # This follows the main loop, which turns through an outage of Postgres or Kafka.
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
