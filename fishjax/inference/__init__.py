"""A trained model at work, for users and for pseudo-labels alike."""
