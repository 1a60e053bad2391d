{{/* Short enough for any suffix: a CronJob's name may have 52 characters. */}}
{{- define "sojourn.name" -}}
{{- $name := ternary .Release.Name (printf "%s-sojourn" .Release.Name) (contains "sojourn" .Release.Name) }}
{{- if gt (len $name) 44 }}
{{- printf "%s-%s" (trunc 35 $name) (sha256sum $name | trunc 8) | replace "." "-" }}
{{- else }}
{{- replace "." "-" $name }}
{{- end }}
{{- end }}

{{/* This and the templates below take (list $ COMPONENT). */}}
{{- define "sojourn.selector" -}}
app.kubernetes.io/name: sojourn
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "sojourn.labels" -}}
{{ include "sojourn.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{- define "sojourn.metadata" -}}
name: {{ include "sojourn.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "sojourn.labels" . | nindent 2 }}
{{- end }}
