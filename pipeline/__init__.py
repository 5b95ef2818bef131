"""Reinforcement-learning training that a stranger can verify. The Python API is `rshd.api`."""

__version__ = "0.2.0.dev0"
