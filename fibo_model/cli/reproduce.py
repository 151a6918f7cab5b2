"""`python -m fibo_model.demo.reproduce`."""

import argparse
from functools import partial
from pathlib import Path

from ..demo.make_writer import make_writer
from ..demo.recipe import Recipe, reproduce
from .console import console


def main() -> None:
    parser = argparse.ArgumentParser(description="Train the demo model from nothing. Run it again to resume.")
    parser.add_argument("folder", type=Path, help="for the scenes, the checkpoints and the result (2 GB)")
    parser.add_argument("--writer", action="store_true", help="train the demo writer instead")
    args = parser.parse_args()
    new_monitor = partial(console, args.folder)
    print(make_writer(args.folder, new_monitor) if args.writer else reproduce(args.folder, Recipe(), new_monitor))
