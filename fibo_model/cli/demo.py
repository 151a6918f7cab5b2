"""`fibo demo`."""

from argparse import Namespace

from tqdm import tqdm

from ..checkpoint.folder import DEMO
from ..demo.sheet import demo_sheet
from ..files.ownership import DEMO_SHEET, require_png_output
from ..files.png import save_png
from ..sampling.pipeline import Pipeline
from .writing import open_writer


def run(args: Namespace) -> None:
    require_png_output(args.out, DEMO_SHEET)
    pipeline = Pipeline.load(DEMO)
    with tqdm(desc="passes", unit="") as bar:
        save_png(demo_sheet(pipeline, open_writer(DEMO), bar.update), args.out, **{DEMO_SHEET: True})
    print(args.out)
