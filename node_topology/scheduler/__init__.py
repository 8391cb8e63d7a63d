"""A model of kube-scheduler, in its own words: filters, scores and free room."""
