"""Flax modules. An encoder takes normalised images and gives feature maps, finest first."""
