"""`fibo changes`."""

from argparse import Namespace

from ..caption import read_caption
from ..caption.changes import diff
from ..evaluate.change_map import ChangeMap
from ..files.images import open_image, upright_rgb
from ..files.ownership import CHANGES_SHEET, require_png_output
from ..files.png import CAPTION_KEY, save_png


def run(args: Namespace) -> None:
    if args.out:
        require_png_output(args.out, CHANGES_SHEET, [args.before, args.after])
    images, captions = [], []
    for path in (args.before, args.after):
        with open_image(path) as image:
            images.append(upright_rgb(image))
            captions.append(image.info.get(CAPTION_KEY))
    found = ChangeMap.of(images[0], images[1])
    if args.out:
        save_png(found.sheet(), args.out, **{CHANGES_SHEET: True})
    print(found.summary())
    if captions[0] and captions[1]:
        changes = diff(read_caption(captions[0]), read_caption(captions[1]))
        print("\n".join(map(str, changes)) or "The captions are the same.")
