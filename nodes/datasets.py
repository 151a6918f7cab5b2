"""Training data."""

from typing import Any

import comfy.model_management as management
from comfy.utils import ProgressBar
from comfy_api.latest import io

from ..fibo_model.data.folder import rows_in_memory
from ..fibo_model.errors import FiboError
from ..fibo_model.training.config import DatasetSettings, ScoreSettings
from ..fibo_model.training.dataset import Dataset, check_rows, read_dataset
from ..fibo_model.training.scoring import score_dataset
from .common import as_images, helper_input, schema, status
from .folders import NONE, change_stamp, choose, helper_models, input_folders
from .settings import widgets

DatasetType = io.Custom("FIBO_DATASET")
OUTPUTS = [
    DatasetType.Output("dataset_out", "dataset", tooltip="For FIBO Train."),
    io.String.Output("report", tooltip="What was found, with every bad row."),
]


def reported(dataset: Dataset) -> io.NodeOutput:
    return io.NodeOutput(dataset, dataset.report(), ui=status(dataset.report(), pictures=[dataset.contact_sheet()]))


class FiboDataset(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "FiboDataset",
            "FIBO Dataset",
            "Reads and checks training images and their captions, from a folder or from the graph. Review fixes them.",
            menu="training",
            inputs=[
                io.Combo.Input("folder", [*input_folders()], tooltip="A folder inside ComfyUI's input folder."),
                *widgets(DatasetSettings, ("trigger", "constants", "skip_bad_rows")),
                io.Image.Input("images", optional=True, tooltip="Instead of a folder: a batch or a list of images."),
                io.String.Input(
                    "captions", optional=True, force_input=True, tooltip="One caption for each image, or one for all."
                ),
                io.Image.Input("rejected", optional=True, tooltip="For dpo: the worse image of each pair."),
                io.Image.Input(
                    "input_images", optional=True, tooltip="For an edit LoRA: each image as it was before the edit."
                ),
                *widgets(DatasetSettings, ("subject", "alpha_masks", "exclude")),
                io.Mask.Input(
                    "masks", optional=True, tooltip="For each of images: white is learned, and black is left out."
                ),
            ],
            outputs=OUTPUTS,
            is_input_list=True,
            is_output_node=True,
        )

    @classmethod
    def fingerprint_inputs(cls, folder: list[str], **_: Any) -> object:
        return change_stamp(input_folders().get(folder[0] if folder else NONE))

    @classmethod
    def execute(
        cls,
        folder: list[str],
        images: Any = (),
        captions: Any = (),
        rejected: Any = (),
        input_images: Any = (),
        masks: Any = (),
        **values: Any,
    ) -> Any:
        path = choose(input_folders(), folder[0])
        settings = DatasetSettings.of({name: value[0] for name, value in values.items()})
        if path and not (images or captions or rejected or input_images or masks):
            return reported(read_dataset(path, settings, progress=ProgressBar(1).update_absolute))
        if path or not images:
            raise FiboError("Either choose a folder, or set the folder to none and connect images.")
        greys = as_images([batch[..., None].expand(-1, -1, -1, 3) for batch in masks])
        rows = rows_in_memory(as_images(images), captions, as_images(rejected), as_images(input_images), greys)
        return reported(check_rows(rows, settings, ProgressBar(1).update_absolute))


class FiboScoreDataset(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "FiboScoreDataset",
            "FIBO Score Dataset",
            "Scores each image, writes aesthetic_score and preference_score into its caption, and keeps the best.",
            menu="training",
            inputs=[
                DatasetType.Input("dataset", tooltip="From FIBO Dataset."),
                helper_input(
                    "aesthetic_model", "LAION's aesthetic predictor. FIBO Download has it as aesthetic-predictor."
                ),
                helper_input("preference_model", "The PickScore model. FIBO Download has it."),
                *widgets(ScoreSettings),
            ],
            outputs=OUTPUTS,
            is_output_node=True,
        )

    @classmethod
    def execute(cls, dataset: Dataset, aesthetic_model: str = NONE, preference_model: str = NONE, **values: Any) -> Any:
        aesthetic, preference = (choose(helper_models(), name) for name in (aesthetic_model, preference_model))
        device, keep = management.get_torch_device(), ScoreSettings.of(values).keep_best
        management.unload_all_models()
        return reported(score_dataset(dataset, aesthetic, preference, keep, device, ProgressBar(1).update_absolute))


NODES = [FiboDataset, FiboScoreDataset]
