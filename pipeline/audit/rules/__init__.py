"""Level 2: every record follows from those before it."""
