"""Any chat model or VLM that transformers knows, from a local folder."""

import inspect
from pathlib import Path
from typing import Any

import torch
import transformers
from jinja2 import TemplateError
from llguidance import LLTokenizer
from llguidance.hf import from_tokenizer
from torch import Tensor, nn
from transformers.models.auto import modeling_auto

from ...checkpoint.files import read_json
from ...checkpoint.folder import require_finished
from ...checkpoint.locate import model_name
from ...checkpoint.pretrained import LOCAL, load_pretrained
from ...errors import FiboError
from ...networks.host import TORCH, CpuDecodingHost, Host, replace_layers
from ..messages import AUTO, MAX_PIXELS, MIN_PIXELS, dialect_of, scaled
from ..request import Request
from .decoding import Passes
from .graphs import MODEL_TYPES, FixedPasses
from .passes import Cache, CachedPasses, RecurrentPasses, cache_name
from .trained import read_card
from .writer import LocalWriter, as_text, can_use_cuda_graphs

# Before each chat template. Some print the date, and a seed must give the same caption tomorrow.
PREAMBLE = "{% macro strftime_now(_) %}01 July 2025{% endmacro %}{% set enable_thinking = false %}"
TILE = 512
ATTENTION = {"full_attention", "sliding_attention"}


def _has_vision(folder: Path) -> bool:
    require_finished(folder)
    config = read_json(folder / "config.json")
    kind = config.get("model_type")
    if "quantization_config" in config:
        raise FiboError(f"{folder.name} is quantized. Use its plain weights, or serve it as an endpoint.")
    if kind in modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES:
        return True
    if kind in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
        return False
    raise FiboError(
        f"{folder.name} holds a {kind} model, which is no chat model that transformers {transformers.__version__} "
        "knows. A newer transformers may; code that comes with a model is never run."
    )


def _rehost(model: Any, host: Host) -> list[nn.Module]:
    """Linear layers become the host's, so that those which don't fit the GPU can be fetched on each use.

    Returns the other layers, which must be on the device.
    """
    tied, before = model.get_input_embeddings().weight, set(model.modules())

    def hosted(_name: str, layer: nn.Module) -> nn.Module | None:
        if type(layer) is not nn.Linear or (layer.weight is tied and not isinstance(host, CpuDecodingHost)):
            return None
        with torch.device("meta"):
            made = host.Linear(layer.in_features, layer.out_features, layer.bias is not None)
        made.weight, made.bias = layer.weight, layer.bias
        return made

    replace_layers(model, hosted)
    return [layer for layer in model.modules() if layer in before]


class ChatWriter(LocalWriter):
    """The weights are loaded to the CPU. The caller moves as many as fit to `device`."""

    def __init__(
        self, folder: Path, device: torch.device, dtype: torch.dtype, messages: str = AUTO, host: Host = TORCH
    ) -> None:
        self.name = model_name(folder)
        self.device, self.dtype = device, dtype
        messages = read_card(folder).get("messages", AUTO) if messages == AUTO else messages
        self.dialect, self.has_vision = dialect_of(self.name, messages), _has_vision(folder)
        try:
            reader = transformers.AutoProcessor if self.has_vision else transformers.AutoTokenizer
            self.processor = reader.from_pretrained(folder, **LOCAL)
        except (OSError, ValueError, ImportError) as error:
            raise FiboError(f"Can't load the tokenizer and processor of {folder}: {str(error).strip()[:300]}") from None
        self.tokenizer = getattr(self.processor, "tokenizer", self.processor)
        if not (template := self.processor.chat_template or self.tokenizer.chat_template):
            raise FiboError(f"{self.name} has no chat template. Use the model's instruct version.")
        template = template["default"] if isinstance(template, dict) else template
        self.processor.chat_template = PREAMBLE + template.removeprefix(PREAMBLE)
        kind = transformers.AutoModelForImageTextToText if self.has_vision else transformers.AutoModelForCausalLM
        self.model = load_pretrained(kind, folder, dtype)
        self.unhosted_layers = _rehost(self.model, CpuDecodingHost() if device.type == "cpu" else host)
        self.config = self.model.config.get_text_config()
        self.context = getattr(self.config, "max_position_embeddings", 32768)
        self.control_tokens = [*self.tokenizer.get_added_vocab()]

    def place_unhosted_layers(self) -> None:
        for layer in self.unhosted_layers:
            for tensor in (*layer.parameters(recurse=False), *layer.buffers(recurse=False)):
                if tensor.device.type != self.device.type:
                    tensor.data = tensor.data.to(self.device)

    def _images(self, request: Request) -> dict[str, Any]:
        if self.model.config.model_type.startswith("qwen"):  # its processor scales to whole patches within the bounds
            scaler = self.processor.image_processor
            scaler.min_pixels = scaler.max_pixels = None  # in transformers 4, saved ones would override `size`
            return {"images": [*request.images], "size": {"shortest_edge": MIN_PIXELS, "longest_edge": MAX_PIXELS}}
        if request.task == "look" and hasattr(self.processor.image_processor, "do_image_splitting"):
            # SmolVLM would enlarge a small picture to seventeen tiles, at seventeen times the cost.
            return {"images": [*request.images], "do_image_splitting": max(request.images[0].size) > TILE}
        is_fixed = self.model.config.model_type == "llava"  # it sees every picture at one size
        return {"images": [*(request.images if is_fixed else map(scaled, request.images))]}

    def make_vocabulary(self) -> LLTokenizer:
        return from_tokenizer(self.tokenizer, max(self.config.vocab_size, len(self.tokenizer)))

    def _chat(self, turns: list[tuple[str, str]], images: int) -> str:
        messages: list[dict[str, Any]] = [
            {"role": role, "content": [{"type": "text", "text": text}] if self.has_vision else text}
            for role, text in turns
        ]
        if images:
            messages[-1]["content"][:0] = [{"type": "image"} for _ in range(images)]
        try:
            return self.processor.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
        except TemplateError as error:
            if turns[0][0] != "system":
                raise FiboError(f"The chat template of {self.name} failed: {error}") from None
        return self._chat([("user", f"{turns[0][1]}\n\n{turns[1][1]}"), *turns[2:]], images)  # it has no system role

    def prompt(self, request: Request) -> dict[str, Any]:
        text = self._chat(self.turns(request), len(request.images))
        images = self._images(request) if request.images else {}
        inputs = self.processor(text=[text], **images, add_special_tokens=False, return_tensors="pt")
        self.check_room(inputs["input_ids"].shape[1])
        return {
            name: value.to(self.device, self.dtype if value.is_floating_point() else None)
            for name, value in inputs.items()
            if name != "attention_mask"
        }

    def answer(self, text: str) -> list[int]:
        end = (
            self.model.generation_config.eos_token_id
            if self.tokenizer.eos_token_id is None
            else self.tokenizer.eos_token_id
        )
        ids = self.vocabulary.tokenize_str(as_text(text, self.control_tokens))
        return [*ids, end[0] if isinstance(end, list) else end]

    def logits(self, keep: int, **inputs: Any) -> Tensor:
        if hasattr(self.model.base_model, "rope_deltas"):
            self.model.base_model.rope_deltas = None
        return self.model(**inputs, use_cache=False, logits_to_keep=keep).logits[:, -keep:]

    def start(self, request: Request) -> Passes:
        model, name, prompt = self.model, cache_name(self.model), self.prompt(request)
        self.place_unhosted_layers()  # a host that loads a model in part skips buffers
        if hasattr(model.base_model, "rope_deltas"):  # Qwen-VL keeps the last prompt's
            model.base_model.rope_deltas = None
        if getattr(model, "_is_stateful", False) or set(getattr(self.config, "layer_types", None) or ()) - ATTENTION:
            return RecurrentPasses(model, prompt, self.device)

        # Without it, Qwen-VL in transformers 4 starts each pass at position zero.
        takes_positions = "cache_position" in inspect.signature(model.forward).parameters

        def forward(cache: Cache, **inputs: Any) -> Tensor:
            if takes_positions and "position_ids" not in inputs:
                inputs["cache_position"] = cache.length + torch.arange(inputs["input_ids"].shape[1], device=self.device)
            return model(**inputs, **{name: cache}).logits

        def offset() -> int:
            deltas = getattr(model.base_model, "rope_deltas", None)
            return 0 if deltas is None else int(deltas)

        if model.config.model_type in MODEL_TYPES and can_use_cuda_graphs(model, self.device):
            return FixedPasses(forward, prompt, self.device, offset)
        return CachedPasses(forward, prompt, self.device)
