"""TaBR on scenes that the demo model has not seen: their full captions against short_description alone."""

import sys
from pathlib import Path

import common  # noqa: F401

from fibo_model.cli import main
from fibo_model.demo.scenes import draw
from fibo_model.demo.wording import describe
from support.data import scenes, write_dataset

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    data = write_dataset(folder / "scenes", [(describe(scene), draw(scene)) for scene in scenes(100, "held out")])
    options = "--model", "demo", "--versus", "fields=short_description", "--out", str(folder / "out")
    sys.exit(main(["tabr", str(data), *options]))
