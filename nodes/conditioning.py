"""From a caption and a size to a sampler's inputs."""

from functools import lru_cache
from typing import Any

import comfy.model_management
import psutil
import torch
from comfy_api.latest import io
from comfy_execution.graph_utils import is_link
from comfy_execution.utils import get_executing_context
from node_helpers import conditioning_set_values

from ..fibo_model.caption import (
    LEVELS,
    MAX_TOKENS,
    CaptionData,
    edit_caption,
    encoder_text,
    notes,
    read_to_generate,
    to_wire,
)
from ..fibo_model.caption import default_negative as negative_for
from ..fibo_model.errors import FiboError, naming
from ..fibo_model.files.images import upright_rgb
from ..fibo_model.files.pixels import to_image
from ..fibo_model.networks.vae import CHANNELS, SCALE
from ..fibo_model.sampling.references import MAX_REFERENCES, edit_area, masked_references, sized_references
from ..fibo_model.sampling.sizes import MAX_SIDE, TRAINED_SIZES, check_size, edit_size
from .common import as_batch, as_images, caption_output, schema, status
from .folders import choose
from .native.clip import tokenizer_of
from .native.sampling import ENCODE_REFERENCE
from .native.sparse import EDIT_AREA

RAM_MARGIN = 2**29
CUSTOM, MAX_BATCH = "custom", 64
SIZES: dict[str, tuple[int, int] | None] = {f"{w}x{h}": (w, h) for w, h in TRAINED_SIZES} | {CUSTOM: None}


def _negative_inputs(default_tip: str) -> list[Any]:
    return [
        io.String.Input(
            "negative",
            default="",
            optional=True,
            tooltip="What to steer away from: text or a partial caption. If empty, the default negative is used.",
        ),
        io.Boolean.Input(
            "default_negative",
            default=True,
            optional=True,
            advanced=True,
            tooltip=default_tip,
        ),
        io.Combo.Input(
            "quality",
            [*LEVELS],
            default=LEVELS[-1],
            optional=True,
            advanced=True,
            tooltip="The quality to ask for, if the caption has no aesthetic_score or preference_score.",
        ),
    ]


def _outputs() -> list[Any]:
    return [
        io.Conditioning.Output("positive", tooltip="For the sampler's positive input."),
        io.Conditioning.Output("negative_out", "negative", tooltip="For the sampler's negative input."),
        caption_output("The caption exactly as the text encoder read it, for FIBO Save Image."),
    ]


def _require_room(conditioning: Any) -> None:
    """ComfyUI encodes a whole list of captions before it draws the first."""
    context, size = get_executing_context(), conditioning[0][0].nbytes
    if context and context.list_index and psutil.virtual_memory().available < RAM_MARGIN + 2 * size:
        raise FiboError(
            f"RAM is full after {context.list_index:,} captions of this list. Give the list to FIBO Table, which draws "
            "any number."
        )


def _encode(clip: Any, caption: CaptionData, negative: str, default_negative: bool) -> tuple[list[Any], str, int]:
    """Both conditionings, and the caption as the encoder read it, with its length."""
    wire = to_wire(caption)
    count = tokenizer_of(clip).count(wire)
    with naming("negative"):
        against = encoder_text(negative) or (negative_for(caption) if default_negative else "")
    conditions = [clip.encode_from_tokens_scheduled(clip.tokenize(text)) for text in (wire, against)]
    _require_room(conditions[0])
    return conditions, wire, count


def _empty(width: int, height: int, batch_size: int) -> dict[str, torch.Tensor]:
    shape = (batch_size, CHANNELS, 1, height // SCALE, width // SCALE)
    return {"samples": torch.zeros(shape, device=comfy.model_management.intermediate_device())}


class FiboTextEncode(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "FiboTextEncode",
            "FIBO Text Encode",
            "Encodes a JSON caption in the form that FIBO was trained on, and its negative.",
            menu="drawing",
            inputs=[
                io.Clip.Input("clip", tooltip="The text encoder from a FIBO loader."),
                io.String.Input(
                    "caption",
                    multiline=True,
                    placeholder="A JSON caption, or plain text",
                    tooltip="A JSON caption in any layout. Plain text becomes short_description.",
                ),
                *_negative_inputs("With an empty negative, steer photographs away from illustration, as Bria does."),
            ],
            outputs=[
                *_outputs(),
                io.Int.Output("tokens", tooltip=f"The caption's length in tokens. The limit is {MAX_TOKENS:,}."),
            ],
        )

    @classmethod
    def execute(
        cls, clip: Any, caption: str, negative: str = "", default_negative: bool = True, quality: str = LEVELS[-1]
    ) -> io.NodeOutput:
        data, remarks = read_to_generate(caption, quality)
        conditions, wire, count = _encode(clip, data, negative, default_negative)
        return io.NodeOutput(*conditions, wire, count, ui=status(f"{count:,} of {MAX_TOKENS:,} tokens", *remarks))


class FiboEditEncode(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        more = "Another reference image. It keeps its own aspect ratio."
        return schema(
            "FiboEditEncode",
            "FIBO Edit Encode",
            "Encodes an instruction and up to four reference images for a Fibo-Edit model.",
            menu="drawing",
            inputs=[
                io.Clip.Input("clip", tooltip="The text encoder from a FIBO loader."),
                io.Vae.Input("vae", tooltip="The VAE from a FIBO loader."),
                io.Image.Input(
                    "image",
                    tooltip="The image to edit. It sets the aspect ratio. A batch counts as several references.",
                ),
                io.String.Input(
                    "caption",
                    multiline=True,
                    placeholder="What to change",
                    tooltip="A plain instruction, or a JSON caption with an edit_instruction.",
                ),
                *(io.Image.Input(f"image_{n}", optional=True, tooltip=more) for n in range(2, MAX_REFERENCES + 1)),
                io.Mask.Input("mask", optional=True, tooltip="The area to redraw, when there is one reference."),
                *_negative_inputs("Has no effect here: the default negative of an edit is empty."),
            ],
            outputs=[
                *_outputs(),
                io.Latent.Output(tooltip="An empty latent of about a megapixel, in the first image's aspect ratio."),
            ],
        )

    @classmethod
    def execute(
        cls,
        clip: Any,
        vae: Any,
        image: Any,
        caption: str,
        mask: Any = None,
        negative: str = "",
        default_negative: bool = True,
        quality: str = LEVELS[-1],
        **more: Any,
    ) -> io.NodeOutput:
        data = edit_caption(caption, quality, masked=mask is not None)
        if mask is not None and mask.numel() != mask.shape[-2] * mask.shape[-1]:
            raise FiboError("This is a batch of masks. An edit takes one.")
        images = [
            *map(upright_rgb, as_images([image, *(more[name] for name in sorted(more) if more[name] is not None)]))
        ]
        area = None if mask is None else to_image(mask.reshape(1, *mask.shape[-2:]).expand(3, -1, -1)).convert("L")
        references = masked_references(images, area)

        @lru_cache(maxsize=1)
        def encode_at(size: tuple[int, int]) -> torch.Tensor:
            return vae.encode(as_batch(*sized_references(references, size)))

        latents = [vae.encode(as_batch(reference)) for reference in sized_references(references)]
        values = {"reference_latents": latents, ENCODE_REFERENCE: encode_at}
        if area:

            @lru_cache(maxsize=1)
            def area_at(size: tuple[int, int]) -> tuple[torch.Tensor, torch.Tensor]:
                picture, cells = edit_area(images[0], area, size)
                return vae.encode(as_batch(picture)), cells

            values[EDIT_AREA] = area_at
        conditions, wire, count = _encode(clip, data, negative, default_negative=False)
        conditions = [conditioning_set_values(each, values) for each in conditions]
        width, height = edit_size(images[0].size)
        summary = f"{width}x{height}; references: {len(images)}; {count:,} of {MAX_TOKENS:,} tokens"
        return io.NodeOutput(*conditions, wire, _empty(width, height, 1), ui=status(summary, *notes(data)))


class FiboEmptyLatent(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        side = {"default": 1024, "min": SCALE, "max": MAX_SIDE, "step": SCALE}
        return schema(
            "FiboEmptyLatent",
            "FIBO Empty Latent",
            "Sets the image's size. The sampler's schedule follows it.",
            menu="drawing",
            inputs=[
                io.Combo.Input("size", [*SIZES], tooltip="A size that FIBO was trained at, or custom."),
                io.Int.Input("width", **side, tooltip="In pixels, when size is custom or this is linked."),
                io.Int.Input("height", **side, tooltip="In pixels, when size is custom or this is linked."),
                io.Int.Input("batch_size", default=1, min=1, max=MAX_BATCH, tooltip="How many images to draw at once."),
            ],
            outputs=[
                io.Latent.Output(tooltip="For the sampler's latent_image input."),
                io.Int.Output("width_out", "width", tooltip="In pixels."),
                io.Int.Output("height_out", "height", tooltip="In pixels."),
            ],
            hidden=[io.Hidden.dynprompt],
        )

    @classmethod
    def execute(cls, size: str, width: int, height: int, batch_size: int) -> io.NodeOutput:
        if preset := choose(SIZES, size):  # a linked side overrules it
            inputs = cls.hidden.dynprompt.get_node(cls.hidden.unique_id)["inputs"]
            width = width if is_link(inputs["width"]) else preset[0]
            height = height if is_link(inputs["height"]) else preset[1]
        check_size(width, height)
        if not 1 <= batch_size <= MAX_BATCH:  # ComfyUI doesn't check a value that arrives over a link
            raise FiboError(f"batch_size must be between 1 and {MAX_BATCH}; got {batch_size}.")
        return io.NodeOutput(_empty(width, height, batch_size), width, height)


NODES = [FiboTextEncode, FiboEditEncode, FiboEmptyLatent]
