"""`fibo generate`."""

import sys
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..caption import to_wire
from ..caption.boxes import Box, as_shares, read_boxes, with_boxes_stated
from ..errors import FiboError
from ..files.ownership import RENDER, require_png_output
from .caption import caption_from, names_a_file


def run(args: Namespace) -> None:
    caption = caption_from(args.caption, or_text=True, edit=bool(args.image), masked=bool(args.mask))
    if (args.mask and not args.image) or (args.keep_unmasked and not args.mask):
        raise FiboError("--mask needs --image, and --keep-unmasked needs --mask.")
    if args.box and args.image:
        raise FiboError("--box can't be used with --image. Use `fibo redraw` on the result.")
    inputs = [*args.image, *filter(None, [args.mask]), *([Path(args.caption)] if names_a_file(args.caption) else [])]
    require_png_output(args.out, RENDER, inputs)
    args.out.parent.mkdir(parents=True, exist_ok=True)

    # Imported late, so that a mistake in the arguments shows before torch has loaded.
    from ..checkpoint.variants import ASSUMED_NOTE
    from ..files.images import read_image
    from ..files.pixels import to_image, to_tensor
    from ..files.png import save_png
    from ..regions.redraw import Redraw, Wishes
    from ..regions.scope import Scope
    from ..sampling.pipeline import Sampling
    from ..sampling.references import edit_area, into_original, masked_references, read_mask, sized_references
    from ..sampling.sizes import check_size, edit_size
    from .loading import load_pipeline, model_settings
    from .pictures import BOXES_KEY, painter_for

    given = {name: value for name in ("steps", "cfg", "seed", "negative") if (value := getattr(args, name)) is not None}
    if args.size:
        check_size(*args.size)
        given |= dict(zip(("width", "height"), args.size))
    images, mask = [*map(read_image, args.image)], args.mask and read_mask(args.mask)
    references = masked_references(images, mask)
    pipeline = load_pipeline(args.model, args.lora, args.dtype)
    pipeline.compile = args.compile
    if images and not args.size:
        given |= dict(zip(("width", "height"), edit_size(images[0].size, pipeline.defaults.size)))
    sampling = Sampling.of(pipeline.defaults, **given).for_caption(caption, edit=bool(images))
    output = (sampling.width, sampling.height) if pipeline.defaults.resizes_reference else None
    references = sized_references(references, output)
    pipeline.tokenizer(to_wire(caption))  # refused before the progress bar is drawn
    if pipeline.defaults.assumed and (args.steps is None or args.cfg is None):
        print(f"note: {ASSUMED_NOTE}", file=sys.stderr)
    options: dict[str, Any] = {"fast": args.fast}
    if args.fast and mask:  # only the masked area is drawn
        picture, options["region"] = edit_area(images[0], mask, (sampling.width, sampling.height))
        options["start"] = pipeline.encode_images(to_tensor(picture)[None])
    frame = Box(0, 0, sampling.width, sampling.height)
    boxes = read_boxes(args.box, caption, frame)
    caption = with_boxes_stated(caption, boxes, frame)
    with tqdm(total=sampling.steps, desc="sampling") as bar:
        image = pipeline.generate(caption, sampling, bar.update, references, **options)
    if boxes:
        with painter_for(args, pipeline) as painter:
            redraw = Redraw(painter, to_tensor(image), Scope.of(caption, caption), Wishes(boxes=boxes))
            image = to_image(redraw.run().picture)
    if args.keep_unmasked:
        image = into_original(image, images[0], mask)
    used = asdict(sampling) | model_settings(args, pipeline)
    used |= ({"images": [path.name for path in args.image]} if images else {}) | ({"fast": True} if args.fast else {})
    save_png(
        image, args.out, to_wire(caption), fibo_settings=used, **({BOXES_KEY: as_shares(boxes, frame)} if boxes else {})
    )
    print(args.out)
