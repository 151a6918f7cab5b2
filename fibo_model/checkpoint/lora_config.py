"""What peft's and diffusers' configs say about a LoRA: each layer's scale, and whether it can be merged at all."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import regex

from ..errors import FiboError
from .files import parse_config, read_json

METADATA_KEY = "lora_adapter_metadata"
PEFT_WEIGHTS, PEFT_CONFIG = "adapter_model.safetensors", "adapter_config.json"
# With one of these, the adapter is more than a change to the published weights.
UNSUPPORTED = (
    "alora_invocation_tokens", "arrow_config", "kasa_config", "layer_replication", "target_parameters",
    "trainable_token_indices", "use_bdlora", "use_qalora",
)  # fmt: skip
# These ways to start a LoRA rewrite the base model's weights first.
REBASING = ("pissa", "olora", "corda", "loftq", "lora_ga", "astra")
PATTERN_SECONDS = 0.1  # a pattern is a regular expression from a stranger's file


@dataclass(frozen=True)
class LoraConfig:
    values: dict[str, Any]
    source: str

    def __post_init__(self) -> None:
        if self.values.get("peft_type", "LORA") not in ("LORA", "LOKR", "LOHA"):
            raise FiboError(f"{self.source} is a {self.values['peft_type']} adapter, which is not supported.")
        for name in UNSUPPORTED:
            if self.values.get(name):
                raise FiboError(f"{self.source} was trained with peft's {name}, which is not supported.")
        if (start := str(self.values.get("init_lora_weights")).lower()).startswith(REBASING):
            raise FiboError(
                f"{self.source} was trained on a base model that {start} had changed. Save it from peft with "
                "path_initial_model_for_weight_conversion."
            )

    def _for_layer(self, layer: str, patterns: str, default: Any) -> Any:
        """The first pattern that matches the end of the layer's name decides, as in peft."""
        try:
            for pattern, value in (self.values.get(patterns) or {}).items():
                if regex.fullmatch(rf"(.*\.)?({pattern})", layer, timeout=PATTERN_SECONDS):
                    return value
        except (regex.error, TimeoutError, AttributeError):
            raise FiboError(f"The {patterns} of {self.source} is not a table of usable patterns.") from None
        return default

    def scale(self, layer: str, rank: int | None) -> float:
        """`rank` is what the layer's tensors show. A LoKr of two whole matrices shows none."""
        alpha = self._for_layer(layer, "alpha_pattern", self.values.get("lora_alpha", self.values.get("alpha")))
        if alpha is None:
            return 1.0
        rank = rank or self._for_layer(layer, "rank_pattern", self.values.get("r"))
        if not all(type(value) in (int, float) and math.isfinite(value) for value in (alpha, rank)) or not rank:
            raise FiboError(f"The alpha and rank that {self.source} states for {layer} are not numbers.")
        return alpha / (math.sqrt(rank) if self.values.get("use_rslora") else rank)


def stated_settings(path: Path | None, metadata: dict[str, str]) -> dict[str, Any]:
    """From the file's metadata, or from peft's config beside it, unless that may be another file's."""
    if METADATA_KEY in metadata:
        return parse_config(metadata[METADATA_KEY], Path(f"{path or 'The LoRA'}'s {METADATA_KEY}"))
    if path is None or not path.with_name(PEFT_CONFIG).is_file():
        return {}
    alone = len([*path.parent.glob("[!.]*.safetensors")]) == 1
    return read_json(path.with_name(PEFT_CONFIG)) if path.name == PEFT_WEIGHTS or alone else {}


def component_config(settings: dict[str, Any], component: str, source: str) -> LoraConfig:
    """A pipeline's file has each component's settings behind that component's name."""
    plain = {name: value for name, value in settings.items() if "." not in name}
    prefix = f"{component}."
    own = {name.removeprefix(prefix): value for name, value in settings.items() if name.startswith(prefix)}
    return LoraConfig(plain | own, source)
