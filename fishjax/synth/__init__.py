"""Synthetic data: procedural fish and habitats, and the compositor that joins them."""
