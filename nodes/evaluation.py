"""TaBR and change maps."""

from typing import Any

import comfy.model_management as management
import torch
from comfy.utils import ProgressBar
from comfy_api.latest import io, ui

from ..fibo_model.caption import read_caption
from ..fibo_model.caption.changes import diff
from ..fibo_model.data.dino import Dino
from ..fibo_model.errors import FiboError, naming
from ..fibo_model.evaluate.change_map import THRESHOLD, ChangeMap
from ..fibo_model.evaluate.study import Study
from ..fibo_model.evaluate.tabr import Comparison, paired, scores_of
from ..fibo_model.files.images import upright_rgb
from ..fibo_model.files.sheets import labelled_sheet
from .common import as_batch, as_images, caption_input, helper_input, schema, status
from .folders import NONE, choose, helper_models, studies_folder

SHEET_ROWS = 24


def _pictures(batches: Any) -> list[Any]:
    return [*map(upright_rgb, as_images(batches))]


def _preference(sets: list[list[Any]], names: list[str], captions: list[str]) -> io.NodeOutput:
    if len(sets[0]) != len(sets[1]) or len(captions) not in (0, len(sets[0])):
        raise FiboError(
            f"There are {len(sets[0])} and {len(sets[1])} images, and {len(captions)} captions. Give whole pairs."
        )
    rows, texts = [*zip(*sets)], [str(read_caption(each).get("short_description", "")) for each in captions]
    study, shown = Study.of(studies_folder(), rows, names, texts), [image for row in rows[:SHEET_ROWS] for image in row]
    sheet = labelled_sheet(shown, names * (len(shown) // 2), 2, (256, 256))
    return io.NodeOutput(
        as_batch(sheet), "\n".join(study.summary()), [], [], ui=status(*study.summary(), report={"study": study.name})
    )


class FiboTaBR(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "FiboTaBR",
            "FIBO TaBR",
            "Compares one or two sets of reconstructions with their originals, by DINOv2 and by a blind vote.",
            menu="evaluation",
            inputs=[
                io.Image.Input(
                    "originals",
                    optional=True,
                    tooltip="A batch or a list of real images. Without them, the vote asks which one prefers.",
                ),
                io.Image.Input(
                    "images_a", optional=True, tooltip="One reconstruction of each, in the same order, from any model."
                ),
                io.Image.Input("images_b", optional=True, tooltip="A second set, for win rates and the vote."),
                helper_input(
                    "dino_model",
                    "The DINOv2 model that scores similarity; FIBO Download has it. With none, you get only the vote.",
                    "dinov2-small",
                ),
                io.String.Input("name_a", default="A", optional=True, tooltip="The first set's name in the results."),
                io.String.Input("name_b", default="B", optional=True, tooltip="The second set's name in the results."),
                caption_input(
                    "captions", "Without originals: what each pair was drawn from, to show with it.", optional=True
                ),
            ],
            outputs=[
                io.Image.Output(
                    "sheet",
                    tooltip="Originals beside their labelled reconstructions. Cast your votes before you look at it.",
                ),
                io.String.Output("report", tooltip="Means, and win and draw rates with their intervals."),
                io.Float.Output("similarity_a", is_output_list=True, tooltip="DINOv2 similarity, for each original."),
                io.Float.Output(
                    "similarity_b",
                    is_output_list=True,
                    tooltip="DINOv2 similarity of the second set, for each original.",
                ),
            ],
            is_input_list=True,
            is_output_node=True,
        )

    @classmethod
    def fingerprint_inputs(cls, **_: Any) -> object:
        return sorted(file.stat().st_mtime_ns for file in studies_folder().glob("*/study.json"))  # votes were cast

    @classmethod
    def execute(
        cls,
        originals: Any = (),
        images_a: Any = (),
        images_b: Any = (),
        dino_model: Any = (NONE,),
        captions: Any = (),
        **named: list[str],
    ) -> io.NodeOutput:
        sets = [_pictures(batches) for batches in (images_a, images_b) if batches]
        names = [named.get(f"name_{key}", [""])[0].strip()[:80] or key.upper() for key in "ab"[: len(sets)]]
        if not images_a or not (originals or images_b):
            raise FiboError("Connect images_a, and originals or images_b.")
        if not originals:
            return _preference(sets, names, captions)
        rows = paired(_pictures(originals), sets)
        comparison, folder = Comparison(names), choose(helper_models(), dino_model[0])
        if not folder and len(sets) == 1:
            raise FiboError("Choose a dino_model (FIBO Download has dinov2-small), or connect images_b for a vote.")
        if folder:
            dino, bar = Dino(folder, management.get_torch_device()), ProgressBar(len(rows))
            for original, *others in rows:
                comparison.scores.append(scores_of(dino, original, others))
                bar.update(1)
        study = Study.of(studies_folder(), rows, names) if len(sets) == 2 else None
        lines = (study.summary() if study else []) + comparison.summary()
        similarities = ([score.similarity for row in comparison.scores for score in row[i : i + 1]] for i in (0, 1))
        shown = status(*lines, report=study and {"study": study.name})
        return io.NodeOutput(as_batch(comparison.sheet(rows)), "\n".join(lines), *similarities, ui=shown)


class FiboChangeMap(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "FiboChangeMap",
            "FIBO Change Map",
            "Shows where two renders differ, how much stayed the same, and which fields of their captions differ.",
            menu="evaluation",
            inputs=[
                io.Image.Input("before", tooltip="The earlier render."),
                io.Image.Input("after", tooltip="The later render. Each image of a batch gets its own map."),
                caption_input("caption_before", "The earlier render's caption.", optional=True),
                caption_input("caption_after", "The later render's caption.", optional=True),
                io.Float.Input(
                    "threshold",
                    default=THRESHOLD,
                    min=0,
                    max=1,
                    step=0.01,
                    optional=True,
                    tooltip="How much a pixel's colour must differ to count as changed, from 0 to 1.",
                ),
            ],
            outputs=[
                io.Image.Output("map", tooltip="The later render in grey, with its changes in amber and red."),
                io.Mask.Output("mask", tooltip="The changed area."),
                io.Float.Output("held", tooltip="The share of the image that did not change, from 0 to 1."),
                io.String.Output("report", tooltip="Where it changed, and the fields that differ."),
            ],
            is_output_node=True,
        )

    @classmethod
    def execute(
        cls, before: Any, after: Any, caption_before: str = "", caption_after: str = "", threshold: float = THRESHOLD
    ) -> io.NodeOutput:
        if len(before) not in (1, len(after)):
            raise FiboError(f"There are {len(before)} images before and {len(after)} after. Give one, or one for each.")
        earlier = _pictures([before]) * (len(after) // len(before))
        maps = [ChangeMap.of(a, b, threshold) for a, b in zip(earlier, _pictures([after]))]
        lines = [each.summary() for each in maps]
        if caption_before and caption_after:
            with naming("caption_before"):
                earlier_caption = read_caption(caption_before)
            with naming("caption_after"):
                changes = diff(earlier_caption, read_caption(caption_after))
            lines += [change.brief() for change in changes] or ["The captions are the same."]
        pictures = as_batch(*(each.picture() for each in maps))
        masks = torch.stack([torch.from_numpy(each.changed).float() for each in maps])
        shown = ui.PreviewImage(pictures, cls=cls).as_dict() | status(*lines)
        return io.NodeOutput(pictures, masks, 1 - float(masks.mean()), "\n".join(lines), ui=shown)


NODES = [FiboTaBR, FiboChangeMap]
