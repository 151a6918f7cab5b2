"""`fibo train-writer`."""

from argparse import Namespace
from functools import partial
from pathlib import Path

from ..errors import FiboError
from ..training.config import DatasetSettings
from ..training.dataset import read_dataset
from ..training.writers.config import WriterConfig
from ..training.writers.recipe import Student, train_writer
from ..training.writers.teachers import ModelTeacher
from .comfyui import MODELS, local_writer
from .loading import device_and_dtype
from .train import read_config, take_settings, training_console
from .writing import open_writer


def _lasting_name(name: str, folder: Path) -> str:
    """One that holds from any working folder, and in ComfyUI if the model is in its folders."""
    listed = MODELS.language_models() | MODELS.pipelines()
    own = str(folder) if Path(name).exists() else name
    return next((each for each, path in listed.items() if path.samefile(folder)), own)


def run(args: Namespace) -> None:
    values = read_config(args, "steps")
    settings, log_with = take_settings(DatasetSettings, values), values.pop("log_with", None)
    config = WriterConfig.of(values)
    if not (folder := local_writer(args.model)):
        raise FiboError(f"--model {args.model} is no folder, and no model in models/fibo or Hugging Face's cache.")
    with training_console(args.out, log_with) as monitor:
        dataset = read_dataset(args.data, settings, args.out, partial(monitor.preparing, "Checking images"))
        teacher = ModelTeacher(open_writer(args.teacher, args.dtype)) if args.teacher else None
        student = Student(folder, _lasting_name(args.model, folder), *device_and_dtype(args.dtype))
        result = train_writer(student, dataset, config, args.out, monitor, teacher)
    if not monitor.quiet:
        print(result)
