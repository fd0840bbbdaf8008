"""The batch source of each kind of training. Batches are made on the host, with NumPy."""
