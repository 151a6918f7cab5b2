"""`fibo upscale`."""

from argparse import Namespace

from ..caption.boxes import item_path
from ..errors import FiboError
from ..files.ownership import RENDER, require_png_output
from ..regions.enlarging import STRENGTH, detail, scaled_frame, upscale
from .pictures import Picture, painter_for, save


def run(args: Namespace) -> None:
    require_png_output(args.out, RENDER, [args.image])
    if (args.scale is None) == (args.only is None) and args.scale != 1:
        raise FiboError("Give either --scale, or --only to detail one object.")
    old, scale, strength = (
        Picture.read(args.image, args.caption, "--caption"),
        args.scale or 1,
        args.strength or STRENGTH,
    )
    path, known = args.only and item_path(old.caption, args.only), old.known(args.box)
    scaled_frame(old.frame, scale)
    with painter_for(args) as painter:
        given = painter, old.pixels, old.caption, old.boxes(painter, known)
        pixels = detail(*given, path, strength) if path else upscale(*given, scale, strength)
    placed = {item: box.scaled(scale) for item, box in old.placed.items()}
    save(args, painter, Picture(old.with_pixels(pixels), old.caption, placed), scale=scale, strength=strength)
