"""SmolLM3 as a CLIP. Captions bypass core's tokenizer, which would read weights and embeddings into their brackets."""

import json
from pathlib import Path
from typing import Any

import comfy.model_management as management
import comfy.ops
import comfy.sd
import comfy.supported_models_base
import torch
from torch import Tensor

from ...fibo_model.caption import encoder_text
from ...fibo_model.checkpoint.components import EMBEDDED_CONFIG, EMBEDDED_TOKENIZER, build, encoder_weights
from ...fibo_model.checkpoint.files import Tensors, text_tensor, whole_files
from ...fibo_model.checkpoint.lora import TEXT_ENCODER
from ...fibo_model.checkpoint.tokenizer import find_tokenizer
from ...fibo_model.errors import FiboError
from ...fibo_model.networks.memory import encoder_bytes
from ...fibo_model.networks.text_encoder import CaptionTokenizer, TextEncoder
from ..folders import tokenizer_files
from .host import ComfyHost, weight_only
from .internals import set_fast_disk
from .patcher import for_fibo
from .weights import compute_dtype, in_storage_dtype, is_dynamic, read

Tokens = dict[str, list[list[tuple[int, float]]]]
KEY = "smollm3"


class Tokenizer:
    def __init__(self, captions: CaptionTokenizer, config: dict[str, Any]) -> None:
        self.captions, self.config = captions, config

    def tokenize_with_weights(self, text: str, *_: Any, **__: Any) -> Tokens:
        return {KEY: [[(token, 1.0) for token in self.captions(encoder_text(text))]]}

    def state_dict(self) -> Tensors:
        """Saved beside the weights by CLIPSave."""
        texts = {EMBEDDED_TOKENIZER: self.captions.definition, EMBEDDED_CONFIG: json.dumps(self.config)}
        return {name: text_tensor(text) for name, text in texts.items()}


class Encoder(TextEncoder):
    component = TEXT_ENCODER
    dtypes: set[torch.dtype]
    compute: torch.dtype
    execution_device = torch.device("cpu")

    def reset_clip_options(self) -> None:
        """FIBO reads every layer, so there is no layer to choose."""

    def set_clip_options(self, options: dict[str, Any]) -> None:
        self.execution_device = options.get("execution_device", self.execution_device)

    def memory_estimation_function(self, tokens: Tokens, **_: Any) -> int:
        return encoder_bytes(self.model.config, len(tokens[KEY][0]), self.compute) if tokens else 0

    def encode_token_weights(self, tokens: Tokens) -> tuple[Tensor, None]:
        """All states side by side, [1, L, S·E], which is a shape that stock conditioning nodes can work on."""
        ids = torch.tensor([[token for token, _ in tokens[KEY][0]]], device=self.execution_device)
        return self(ids, self.compute).flatten(2).to(management.intermediate_device()), None


class Clip(comfy.sd.CLIP):
    def clone(self, *args: Any, **kwargs: Any) -> Any:
        """For hooks under dynamic VRAM, core loads the encoder anew and patches that, but would run the old one."""
        clone = super().clone(*args, **kwargs)
        clone.__class__, clone.cond_stage_model = type(self), clone.patcher.model
        return clone


def tokenizer_of(clip: Any) -> CaptionTokenizer:
    if not isinstance(getattr(clip, "tokenizer", None), Tokenizer):
        raise FiboError(
            "The clip input is not FIBO's text encoder. Load it with FIBO Loader or FIBO Text Encoder Loader."
        )
    return clip.tokenizer.captions


def load_clip(path: Path, disable_dynamic: bool = False) -> Any:
    device = management.text_encoder_device()
    dynamic = is_dynamic(device, disable_dynamic)
    stored = read(path, dynamic)
    config, tensors = encoder_weights(stored)
    tokenizer = Tokenizer(find_tokenizer(stored, config, tokenizer_files()), config)
    asked = management.text_encoder_dtype(device)  # float16 unless a flag says otherwise
    compute = compute_dtype(device, asked)
    dtype, tensors = in_storage_dtype(tensors, compute if asked == torch.float16 else asked)
    quantized = weight_only(comfy.ops.mixed_precision_ops({}, compute, full_precision_mm=True))
    encoder = build(Encoder, config, tensors, ComfyHost(comfy.ops.manual_cast, dtype, device, quantized))
    encoder.dtypes, encoder.compute = {dtype}, compute

    target = comfy.supported_models_base.ClipTarget(lambda **_: tokenizer, lambda **_: encoder)
    options = {"dtype": dtype, "initial_device": torch.device("cpu")}
    clip = Clip(target, model_options=options, disable_dynamic=not dynamic)
    set_fast_disk(for_fibo(clip.patcher), whole_files(path))
    clip.patcher.cached_patcher_init = (lambda **options: load_clip(path, **options).patcher, ())
    return clip
