"""`fibo extend`."""

from argparse import Namespace

from ..caption import with_scores
from ..caption.boxes import read_aspect
from ..caption.windows import window_caption
from ..files.ownership import RENDER, require_png_output
from ..files.pixels import to_image
from ..regions.enlarging import extend, extended_frame
from .pictures import Picture, painter_for, save


def run(args: Namespace) -> None:
    require_png_output(args.out, RENDER, [args.image])
    old = Picture.read(args.image, args.caption, "--caption")
    frame, known = extended_frame(old.frame, read_aspect(args.aspect), args.position), old.known(args.box)
    with painter_for(args) as painter:
        boxes = old.boxes(painter, known)
        image = to_image(extend(painter, old.pixels, old.caption, boxes, frame)).convert(old.image.mode)
    image.paste(old.image, old.frame.within(frame)[:2])  # with its transparency
    caption = with_scores(window_caption(old.caption, boxes, old.frame, frame))
    placed = {path: box.within(frame) for path, box in old.placed.items()}
    save(args, painter, Picture(image, caption, placed), aspect=args.aspect, position=args.position)
