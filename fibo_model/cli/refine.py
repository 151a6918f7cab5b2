"""`fibo refine`."""

from argparse import Namespace

from ..caption import read_caption
from ..caption.paths import split_paths
from ..expand.request import Request
from .caption import text_from
from .writing import print_caption, writing_options


def run(args: Namespace) -> None:
    caption, locks = read_caption(text_from(args.caption, or_text=True)), split_paths(*args.lock)
    options = writing_options(args) | {"edit": args.edit}
    print_caption(args, Request("refine", args.instruction, caption=caption, locks=locks, **options))
