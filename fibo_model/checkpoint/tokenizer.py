"""Finding the tokenizer of a text encoder."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..errors import FiboError
from ..files.text import read_text
from ..networks.text_encoder import CaptionTokenizer
from .components import EMBEDDED_TOKENIZER, SMOLLM3, embedded
from .files import Stored

SMOLLM3_REPOSITORY = "HuggingFaceTB/SmolLM3-3B"
# SHA-256 of SmolLM3's ordinary tokens, in order, joined by line feeds. They are Llama 3's.
SMOLLM3_TOKENS, SMOLLM3_DIGEST = 128000, "8dd8b994f25dc533e90df9906b38f5729193ae5b07a383cb23058e0e0960dc10"
MAX_BYTES = 100_000_000


def _open(path: Path, empty_id: int) -> CaptionTokenizer:
    definition = read_text(path, MAX_BYTES)
    try:
        return CaptionTokenizer(definition, empty_id)
    except Exception as error:  # tokenizers raises nothing narrower
        raise FiboError(f"{path} is not a whole tokenizer file ({error}). Download it again.") from None


def _is_smollm3(found: CaptionTokenizer) -> bool:
    tokens = "\n".join(found.tokenizer.id_to_token(i) or "" for i in range(SMOLLM3_TOKENS))
    return hashlib.sha256(tokens.encode()).hexdigest() == SMOLLM3_DIGEST


def find_tokenizer(stored: Stored, config: dict[str, Any], elsewhere: Iterable[Path] = ()) -> CaptionTokenizer:
    """The encoder's own tokenizer; for a bare SmolLM3 file, the first on this machine with SmolLM3's vocabulary."""
    from huggingface_hub import try_to_load_from_cache

    path, empty_id = stored.path, config.get("bos_token_id", SMOLLM3["bos_token_id"])
    if definition := embedded(stored, EMBEDDED_TOKENIZER):
        return CaptionTokenizer(definition, empty_id)
    beside = path.parent / "tokenizer" / "tokenizer.json"
    if path.is_dir():
        return _open(path / "tokenizer.json" if (path / "tokenizer.json").is_file() else beside, empty_id)
    cached = try_to_load_from_cache(SMOLLM3_REPOSITORY, "tokenizer.json")
    candidates = [path.with_name("tokenizer.json"), beside, *([Path(cached)] if isinstance(cached, str) else [])]
    for candidate in filter(Path.is_file, [*candidates, *elsewhere]):
        if _is_smollm3(found := _open(candidate, empty_id)):
            return found
    raise FiboError(
        f"{path} has no tokenizer in it or beside it. Fetch 'tokenizer' with the FIBO Download node or "
        "`fibo download tokenizer`, or put SmolLM3's tokenizer.json next to the file."
    )
