"""`fibo find`."""

from argparse import Namespace

from ..caption import to_wire
from ..caption.boxes import checked, items_of, read_box
from ..caption.schema import format_path
from ..caption.windows import window_caption
from .pictures import Picture, painter_for, remark


def run(args: Namespace) -> None:
    picture = Picture.read(args.image, args.caption, "--caption")
    windows = [checked(read_box(text), picture.frame, "--window") for text in args.window]
    known = picture.known(args.box)
    with painter_for(args) as painter:
        boxes = picture.boxes(painter, known)
    for path, _ in items_of(picture.caption):
        if path not in boxes:
            remark(f"{format_path(path)} was not found.")
        elif not windows:
            print(f"{format_path(path)}={','.join(map(str, boxes[path]))}")
    for window in windows:
        print(to_wire(window_caption(picture.caption, boxes, picture.frame, window)))
