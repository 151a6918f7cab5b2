"""Loading a model for transformers from a local folder, with no remote code and no pickles."""

from pathlib import Path
from typing import Any

import torch

from ..errors import FiboError
from .files import read_json, whole_files
from .folder import require_finished

LOCAL = {"local_files_only": True, "trust_remote_code": False}


def load_pretrained(model_class: Any, folder: Path, dtype: torch.dtype = torch.float32) -> Any:
    from transformers import __version__

    require_finished(folder)
    whole_files(folder)
    read_json(folder / "config.json")  # refuses one that names code to fetch
    precision = {"torch_dtype" if __version__.startswith("4.") else "dtype": dtype}
    model, found = model_class.from_pretrained(
        folder, **LOCAL, **precision, use_safetensors=True, ignore_mismatched_sizes=True, output_loading_info=True
    )
    if found["missing_keys"] or found["mismatched_keys"]:
        raise FiboError(f"{folder} holds another model; a {type(model).__name__} was expected.")
    return model.requires_grad_(False).eval()
