"""The objective, the optimiser and the trained weights."""
