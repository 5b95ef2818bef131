"""The tasks that ship with rshd."""
