"""Levels 3 and 4, which run the model."""
