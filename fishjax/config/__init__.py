"""Typed settings, their defaults, and the step that fits them to the footage."""
