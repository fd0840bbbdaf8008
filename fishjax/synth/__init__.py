"""Synthetic data: procedural fish and habitats, and the compositor that pastes fish into frames."""
