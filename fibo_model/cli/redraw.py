"""`fibo redraw`."""

from argparse import Namespace

from ..caption import with_scores
from ..caption.boxes import read_boxes, with_boxes_stated
from ..caption.paths import set_attribute, split_paths, split_setting
from ..errors import FiboError
from ..files.ownership import MASK, RENDER, require_png_output
from ..files.pixels import to_image, to_tensor
from ..files.png import save_png
from ..regions.redraw import Redraw, Region, Wishes
from ..regions.scope import Scope
from ..sampling.references import read_mask
from .caption import caption_from
from .pictures import Picture, painter_for, remark, save


def run(args: Namespace) -> None:
    inputs = [args.image, *filter(None, [args.mask])]
    require_png_output(args.out, RENDER, inputs)
    if args.save_mask:
        require_png_output(args.save_mask, MASK, inputs, "--save-mask")
        if args.save_mask.resolve() == args.out.resolve():
            raise FiboError("--out and --save-mask name the same file.")
    if not (args.caption or args.set or args.mask or args.box):
        raise FiboError("Nothing would change. Give a new caption, --set, --box or --mask.")
    # With a mask and a new caption, the old one is not needed.
    old = Picture.read(args.image, args.before, "--before", fallback=args.caption if args.mask else None)
    after = caption_from(args.caption, or_text=True) if args.caption else old.caption
    for setting in args.set:
        after = with_scores(set_attribute(after, *split_setting(setting)))
    boxes = read_boxes(args.box, after, old.frame)
    after = with_boxes_stated(after, boxes, old.frame)
    mask = args.mask and to_tensor(read_mask(args.mask).convert("RGB"))[0]
    if args.mask and not mask.any():
        raise FiboError("The mask is empty. Paint the area to change, or leave the mask out.")
    locks = split_paths(*args.lock)
    wishes = Wishes(mask=mask, grow=args.grow, locks=locks, strength=args.strength, boxes=boxes, placed=old.placed)

    def show(region: Region) -> None:
        remark(*region.remarks)
        if args.save_mask:
            args.save_mask.parent.mkdir(parents=True, exist_ok=True)
            shades = (region.mask * 255).ceil() / 255  # so that no pixel that may change is black
            save_png(to_image(shades.expand(3, -1, -1)).convert("L"), args.save_mask, **{MASK: True})

    with painter_for(args) as painter:
        result = Redraw(painter, old.pixels, Scope.of(old.caption, after), wishes).run(show, args.preview)
    if args.preview:
        picture = Picture(to_image(result.region.overlay(old.pixels, old.frame.side)), old.caption, {})
    else:
        picture = Picture(old.with_pixels(result.picture), after, result.placed)
    save(args, painter, picture, strength=args.strength, grow=args.grow, locks=locks, before=old.caption)
