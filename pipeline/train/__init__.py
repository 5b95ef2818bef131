"""Writing a planned run's slots, and sealing it."""
