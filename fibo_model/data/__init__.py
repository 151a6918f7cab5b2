"""Datasets as they are stored, and their pictures."""
