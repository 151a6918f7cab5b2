"""Reading and writing ordinary files. Nothing here knows of captions' fields or of models."""
