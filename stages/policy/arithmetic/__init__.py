"""Matrix products and keyed noise."""
