"""Fish lengths from a pair of calibrated cameras."""
