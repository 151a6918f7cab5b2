"""`fibo download`."""

from argparse import Namespace

from tqdm import tqdm

from ..checkpoint.download import SOURCES, download
from .comfyui import download_folder


def run(args: Namespace) -> None:
    name = next((known for known in SOURCES if known.lower() == args.name.lower().removeprefix("briaai/")), args.name)
    with tqdm(desc=name, unit="B", unit_scale=True, delay=0.5) as bar:

        def show(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        folder = download(name, args.out or download_folder(), show)
    print(folder)
