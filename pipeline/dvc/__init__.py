"""The DVC project and the commands that its stages call."""
