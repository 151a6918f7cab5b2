"""Many pictures from a table or a list of captions: reading the rows, drawing them, and the manifest."""
