"""Differences between the arms of an experiment."""
