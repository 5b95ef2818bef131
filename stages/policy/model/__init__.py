"""Networks, and attention over packed sequences."""
