{{- $this := list $ "worker" -}}
# Only for metrics, which matter most while a worker is not ready.
apiVersion: v1
kind: Service
metadata:
  {{- include "sojourn.metadata" $this | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "sojourn.selector" $this | nindent 4 }}
  ports:
    - name: metrics
      port: {{ .Values.worker.metricsPort }}
      targetPort: metrics
