"""`python -m fibo_model.demo.reproduce`."""

import argparse
from pathlib import Path

from ..demo.recipe import Recipe, reproduce
from .console import console


def main() -> None:
    parser = argparse.ArgumentParser(description="Train the demo model from nothing. Run it again to resume.")
    parser.add_argument("folder", type=Path, help="for the scenes, the checkpoints and the result (2 GB)")
    folder = parser.parse_args().folder
    print(reproduce(folder, Recipe(), lambda: console(folder)))
