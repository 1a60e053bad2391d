"""What `sojourn status` says."""
