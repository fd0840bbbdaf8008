"""Running a trained model, and the files that hold models and pretrained weights."""
