"""The `fibo` command. Results go to standard output, progress to standard error."""

import sys
from collections.abc import Sequence
from importlib import import_module
from io import TextIOWrapper

from ..errors import FiboError
from .arguments import parser


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, TextIOWrapper):  # a pipe on Windows takes only the local code page
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        args = parser().parse_args(argv)
        import_module("." + args.command.replace("-", "_"), __package__).run(
            args
        )  # only the chosen command's imports are paid for
    except (FiboError, OSError) as error:
        print("fibo:", " ".join(str(error).splitlines()), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("fibo: stopped.", file=sys.stderr)
        return 130
    return 0
