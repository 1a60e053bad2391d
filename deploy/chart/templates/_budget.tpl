{{/* From (list $ COMPONENT). */}}
{{- define "sojourn.budget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "sojourn.metadata" . | nindent 2 }}
spec:
  maxUnavailable: {{ (get (first .).Values (last .)).maxUnavailable }}
  # In an outage of Postgres no pod is ready, which must not block the draining of a node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "sojourn.selector" . | nindent 6 }}
{{- end }}
