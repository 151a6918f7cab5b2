"""`fibo expand`."""

from argparse import Namespace

from ..expand.request import Request
from .caption import text_from
from .writing import print_caption, writing_options


def run(args: Namespace) -> None:
    idea = text_from("-", or_text=True) if args.text == "-" else args.text
    print_caption(args, Request("generate", idea, **writing_options(args)))
