"""`fibo convert`."""

from argparse import Namespace

from ..checkpoint.convert import convert
from ..checkpoint.folder import DEMO, model_folder
from ..errors import FiboError
from .comfyui import locate_model, models_folder


def run(args: Namespace) -> None:
    if args.activations and not args.quantize:
        raise FiboError("--activations needs --quantize.")
    folder = model_folder(locate_model(args.model))
    name = DEMO if args.model == DEMO else folder.resolve().name
    for path in convert(folder, name, args.out or models_folder(), args.quantize, args.activations):
        print(path, flush=True)
