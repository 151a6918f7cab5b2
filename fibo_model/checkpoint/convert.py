"""From a published folder to one file for each component."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from ..errors import FiboError
from .components import EMBEDDED_CONFIG, EMBEDDED_TOKENIZER, encoder_weights, transformer_weights, vae_weights
from .files import CONFIG_KEY, Tensors, read_stored, text_tensor, write_tensors
from .folder import COMPONENTS
from .quantized import quantize, quantized_layers
from .tokenizer import find_tokenizer
from .variants import DEFAULTS_KEY, SCHEDULER_KEY, defaults_of

SUBFOLDERS = ("diffusion_models", "text_encoders", "vae")  # ComfyUI's, for each component
# Attention and MLPs inside blocks. Not quantized: embeddings, modulation, text projections, norms and the output.
QUANTIZABLE = re.compile(r"(?:transformer_blocks|layers)\.\d+\.(?!norm)")


def quantizable_layers(tensors: Tensors) -> list[str]:
    return [name.removesuffix(".weight") for name, t in tensors.items() if t.ndim == 2 and QUANTIZABLE.search(name)]


def convert(folder: Path, name: str, out: Path, kind: str | None = None, activations: bool = False) -> Iterator[Path]:
    """Yields each file once it is whole. Weights are checked, and the encoder gains its tokenizer.

    `kind` quantizes the transformer and the encoder. The encoder's activations have outliers, and are never rounded.
    """
    suffix = f"-{kind}" if kind else ""
    endings = (suffix + "-activations" * activations, suffix, "")
    targets = [
        out / sub / f"{name}-{part}{ending}.safetensors" for sub, part, ending in zip(SUBFOLDERS, COMPONENTS, endings)
    ]
    if all(target.exists() for target in targets):
        raise FiboError(f"{targets[0]} and the other two files exist already. Remove them or choose another folder.")
    transformer, encoder, vae = (read_stored(folder / part) for part in COMPONENTS)
    transformer_weights(transformer)
    defaults = defaults_of(folder)
    transformer.config[SCHEDULER_KEY] = defaults.scheduler.model_dump()
    if not defaults.assumed:  # else the file's name may yet tell
        transformer.config[DEFAULTS_KEY] = defaults.as_json()
    vae_weights(vae)
    config, encoder.tensors = encoder_weights(encoder)
    if kind and quantized_layers(transformer.tensors | encoder.tensors):
        raise FiboError(f"{folder} is quantized already. Convert the published weights.")
    encoder.tensors[EMBEDDED_TOKENIZER] = text_tensor(find_tokenizer(encoder, config).definition)
    encoder.tensors[EMBEDDED_CONFIG] = text_tensor(json.dumps(config))
    for stored, target in zip((transformer, encoder, vae), targets):
        if not target.exists():  # else it is from an earlier conversion
            tensors = stored.tensors
            if kind and stored is not vae:
                tensors = quantize(tensors, quantizable_layers(tensors), kind, stored is encoder or not activations)
            write_tensors(target, tensors, {"format": "pt", CONFIG_KEY: json.dumps(stored.config)})
            yield target
