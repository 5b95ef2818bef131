"""Level 1: the run's files, and their ties to what the auditor holds."""
