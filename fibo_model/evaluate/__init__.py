"""Measuring control: TaBR, its blind vote, and change maps."""
