"""SmolLM3 as FIBO's text encoder: transformers' model on the host's layers, without the language head."""

from typing import Any

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn

from ..caption import check_length
from .host import TORCH, Host, replace_layers


class CaptionTokenizer:
    """No chat template and no BOS token, except that the empty prompt is the BOS token alone."""

    def __init__(self, definition: str, empty_id: int) -> None:
        self.definition, self.empty_id = definition, empty_id
        self.tokenizer = Tokenizer.from_str(definition)
        self.tokenizer.no_truncation()
        self.tokenizer.no_padding()

    def _ids(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False).ids

    def count(self, text: str) -> int:
        return len(self._ids(text))

    def __call__(self, text: str) -> list[int]:
        """The encoder's input. Text over the limit is refused."""
        check_length(text, self.count)
        return self._ids(text) or [self.empty_id]


class TextEncoder(nn.Module):
    def __init__(self, config: dict[str, Any], host: Host = TORCH) -> None:
        from transformers import SmolLM3Config, SmolLM3Model

        super().__init__()
        self.config, self.host = config, host
        settings = SmolLM3Config(**config)
        self.model = SmolLM3Model(settings)

        def hosted(name: str, layer: nn.Module) -> nn.Module | None:
            if isinstance(layer, nn.Linear):
                return host.Linear(layer.in_features, layer.out_features, layer.bias is not None)
            return host.RMSNorm(settings.hidden_size, eps=settings.rms_norm_eps) if name.endswith("norm") else None

        replace_layers(self.model, hosted)
        self.model.embed_tokens = host.Embedding(settings.vocab_size, settings.hidden_size)
        with torch.device("cpu"):  # its frequencies are computed, not loaded, so they can't stay on the meta device
            self.model.rotary_emb = type(self.model.rotary_emb)(settings)

    def forward(self, ids: Tensor, dtype: torch.dtype) -> Tensor:
        """[B, L] -> [B, L, layers + 1, width]. Attention is causal, so padding on the right needs no mask."""
        embedded = self.model.embed_tokens(ids).to(dtype)
        states = self.model(inputs_embeds=embedded, output_hidden_states=True, use_cache=False).hidden_states
        return torch.stack(states, 2)
