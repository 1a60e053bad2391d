{{ include "sojourn.budget" (list $ "worker") }}
