"""`fibo demo`."""

from argparse import Namespace

from tqdm import tqdm

from ..checkpoint.folder import DEMO
from ..demo.sheet import edit_sheet
from ..files.ownership import DEMO_SHEET, require_png_output
from ..files.png import save_png
from ..sampling.pipeline import Pipeline


def run(args: Namespace) -> None:
    require_png_output(args.out, DEMO_SHEET)
    pipeline = Pipeline.load(DEMO)
    with tqdm(desc="passes", unit="") as bar:
        save_png(edit_sheet(pipeline, bar.update), args.out, **{DEMO_SHEET: True})
    print(args.out)
