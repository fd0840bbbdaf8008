"""Plots, contact sheets and overlays."""
