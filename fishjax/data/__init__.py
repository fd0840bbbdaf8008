"""Files: images, datasets, exports, pretrained weights and saved models."""
