"""Training the model that writes captions, as the paper does: tasks apart, several seeds, and a merge."""
