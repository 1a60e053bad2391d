apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "sojourn.metadata" (list $ "files") | nindent 2 }}
data:
  {{- include "sojourn.files" . | nindent 2 }}
