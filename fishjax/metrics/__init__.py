"""Scores of segmentation, detection and image quality."""
