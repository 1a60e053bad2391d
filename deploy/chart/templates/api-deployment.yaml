{{- if .Values.api.enabled }}
{{- $this := list $ "api" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "sojourn.metadata" $this | nindent 2 }}
spec:
  replicas: {{ .Values.api.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "sojourn.selector" $this | nindent 6 }}
  template:
    {{- include "sojourn.pod" $this | nindent 4 }}
          args: [serve]
          ports:
            - name: http
              containerPort: {{ .Values.api.port }}
          startupProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            # Requests keep arriving until every node has heard that the pod is going.
            preStop:
              exec:
                command: [sleep, "5"]
{{- end }}
