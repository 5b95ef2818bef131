"""From settings to a new run folder: all that is decided before any training."""
