"""The mechanism check on random tokens."""
