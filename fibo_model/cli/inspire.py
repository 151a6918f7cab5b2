"""`fibo inspire`."""

from argparse import Namespace
from dataclasses import replace

from tqdm import tqdm

from ..expand.folder import caption_folder, plan_captioning
from ..expand.request import Request
from ..files.images import read_image
from .writing import open_writer, print_caption, writing_options


def run(args: Namespace) -> None:
    request = Request("inspire", args.instruction, **writing_options(args), edit=args.edit)
    if not args.image.is_dir():
        return print_caption(args, replace(request, images=(read_image(args.image),)))
    if (work := plan_captioning(args.image)).todo:
        writer = open_writer(args.vlm, args.dtype, args.messages)
        with tqdm(total=len(work.todo), desc="captioning", unit="image", miniters=1) as bar:
            caption_folder(work, writer, request, lambda number, _: bar.update(number - bar.n))
            bar.update(bar.total - bar.n)
    print(work.report())
