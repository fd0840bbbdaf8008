"""One training loop, and the objectives and batch sources that are handed to it."""
