# Gives propeller room for the plugin's caches, which hold up to about 110 MiB when full. Go's garbage
# collector can double that, and the chart's plain values allow all of propeller only 200Mi.
#
# Leave this file out if propeller already has 512Mi or more, because it would lower that. The chart's
# EKS values give 2Gi, and its GCP values 1Gi.

flytepropeller:
  resources:
    requests:
      memory: 256Mi
    limits:
      memory: 512Mi
