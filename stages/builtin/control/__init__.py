"""A task constructed so that notes carry meaning."""
