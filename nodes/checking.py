"""Checking pictures against their caption."""

from typing import Any

import comfy.model_management as management
from comfy_api.latest import io

from ..fibo_model.caption import read_caption, to_wire
from ..fibo_model.evaluate.check import check, require_checkable
from ..fibo_model.files.images import upright_rgb
from .common import as_images, caption_input, schema, show_status, status
from .expanders import VISION_INPUT
from .native.writers import as_writer


class FiboCheck(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "FiboCheck",
            "FIBO Check",
            "Compares what a vision model sees with the caption: objects, counts, colours, places and spelling.",
            menu="evaluation",
            inputs=[
                VISION_INPUT,
                io.Image.Input("images", tooltip="One picture, or a batch of tries at the same caption."),
                caption_input(tooltip="What they should show."),
            ],
            outputs=[
                io.Image.Output("ranked", tooltip="The pictures, the one with the fewest faults first."),
                io.Image.Output("best", tooltip="The first of those."),
                io.String.Output("report", tooltip="A verdict for each field of each picture."),
                io.String.Output("failed", tooltip="The paths that the best picture gets wrong, one on each line."),
                io.String.Output("seen", tooltip="The caption as the best picture shows it, for FIBO Redraw's before."),
                io.Image.Output("winner", is_output_list=True, tooltip="For FIBO Dataset's images, unless all tie."),
                io.Image.Output("loser", is_output_list=True, tooltip="For its rejected."),
                io.String.Output("pair_caption", is_output_list=True, tooltip="For its captions."),
            ],
            is_output_node=True,
        )

    @classmethod
    def execute(cls, vlm: Any, images: Any, caption: str) -> io.NodeOutput:
        wanted, checks = require_checkable(read_caption(caption)), []
        for number, image in enumerate(map(upright_rgb, as_images([images])), 1):
            show_status(cls.hidden.unique_id, f"Looking at picture {number} of {len(images)}")
            checks.append(
                check(as_writer(vlm), image, wanted, lambda _: management.throw_exception_if_processing_interrupted())
            )
        order = sorted(range(len(checks)), key=lambda index: checks[index].faults)
        best, ranked, report, brief = checks[order[0]], images[order], [], []
        for index in order:
            verdicts = checks[index].verdicts
            heading = f"Picture {index + 1}: {len(verdicts) - checks[index].faults} of {len(verdicts)} right"
            report += [heading, *(f"  {verdict}" for verdict in verdicts)]
            brief += [heading, *(f"  {verdict}" for verdict in verdicts if not verdict.passed)]
        pairs = int(checks[order[-1]].faults > best.faults)
        return io.NodeOutput(
            ranked,
            ranked[:1],
            "\n".join(report),
            "\n".join(best.failed),
            to_wire(best.seen_caption),
            [ranked[:1]] * pairs,
            [ranked[-1:]] * pairs,
            [caption] * pairs,
            ui=status(*brief),
        )


NODES = [FiboCheck]
