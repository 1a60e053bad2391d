{{- if .Values.api.enabled }}
{{ include "sojourn.budget" (list $ "api") }}
{{- end }}
