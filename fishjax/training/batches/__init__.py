"""Where each kind of training gets its batches."""
