"""Training, scoring and exporting the model of one connection."""
