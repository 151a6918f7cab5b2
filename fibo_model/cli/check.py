"""`fibo check`."""

from argparse import Namespace

from ..caption import read_caption, to_wire
from ..caption.files import read_caption_text
from ..errors import FiboError
from ..evaluate.check import check, require_checkable
from ..files.images import read_image
from .caption import caption_from
from .writing import open_writer


def run(args: Namespace) -> None:
    image = read_image(args.image)
    if not args.caption and args.image.suffix.lower() != ".png":
        raise FiboError(f"{args.image.name} carries no caption. Give the one to check it against.")
    caption = caption_from(args.caption, or_text=True) if args.caption else read_caption(read_caption_text(args.image))
    require_checkable(caption)
    checked = check(open_writer(args.vlm, args.dtype), image, caption)
    print(to_wire(checked.seen_caption) if args.seen else "\n".join(map(str, checked.verdicts)))
