# Hooks run before the release's own ConfigMap is created or changed, so the migration has a copy.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "sojourn.metadata" (list $ "migrate") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
data:
  {{- include "sojourn.files" . | nindent 2 }}
