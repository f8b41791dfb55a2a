"""One module per producer of images or tables."""
