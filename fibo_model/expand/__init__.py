"""Generate, Refine and Inspire: a language model writes the caption."""
