"""Typed settings, their defaults, and the step that resolves them."""
