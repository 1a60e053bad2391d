{{- if .Values.serviceMonitor.enabled }}
{{- $this := list $ "worker" -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- merge (include "sojourn.metadata" $this | fromYaml) (dict "labels" .Values.serviceMonitor.labels) | toYaml | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "sojourn.selector" $this | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .Values.serviceMonitor.interval }}
{{- end }}
