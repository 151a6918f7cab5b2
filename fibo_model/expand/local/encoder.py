"""FIBO's own text encoder as a writer. It is the SmolLM3 chat model, whose language head is its embedding."""

import copy
from typing import Any

import torch
from llguidance import LLTokenizer
from torch import Tensor

from ...checkpoint.components import SMOLLM3_VOCABULARY, build
from ...checkpoint.quantized import quantized_layers
from ...errors import FiboError
from ...networks.host import CpuDecodingHost
from ...networks.text_encoder import CaptionTokenizer, TextEncoder
from ..messages import DIALECTS
from ..request import Request
from .decoding import Passes
from .graphs import FixedPasses
from .passes import Cache, CachedPasses, cache_name
from .writer import LocalWriter, as_text, can_use_cuda_graphs

# SmolLM3's chat format, by id: a tokenizer borrowed from Llama 3 has other names for these.
START, END, THINK, END_THINK = 128011, 128012, 128002, 128003
HEADER = "## Metadata\n\nKnowledge Cutoff Date: June 2025\nToday Date: 01 July 2025\nReasoning Mode: /no_think\n\n"


class EncoderWriter(LocalWriter):
    name, dialect, has_vision = "FIBO's text encoder", DIALECTS["general"], False

    def __init__(
        self,
        encoder: TextEncoder,
        tokenizer: CaptionTokenizer,
        device: torch.device,
        dtype: torch.dtype,
        graphs: bool = True,
    ) -> None:
        """`graphs` is off where the host moves weights about between passes."""
        settings = encoder.model.config
        if settings.vocab_size != SMOLLM3_VOCABULARY or not settings.tie_word_embeddings:
            raise FiboError(
                "This text encoder can't write: the demo model's is no language model. Use FIBO's, or a VLM."
            )
        self.config = settings
        self.model, self.tokenizer, self.device, self.dtype = encoder, tokenizer, device, dtype
        self.context, self.graphs = settings.max_position_embeddings, graphs
        self.control_tokens = [token.content for token in tokenizer.tokenizer.get_added_tokens_decoder().values()]

    def make_vocabulary(self) -> LLTokenizer:
        return LLTokenizer(self.tokenizer.definition, SMOLLM3_VOCABULARY)

    def prompt(self, request: Request) -> dict[str, Any]:
        text, ids = self.vocabulary.tokenize_str, []
        for role, content in [*self.turns(request), ("assistant", "")]:
            if role == "system":  # SmolLM3's template leaves this turn open
                ids += [START, *text(f"system\n{HEADER}## Custom Instructions\n\n{content}\n\n")]
            elif role == "user":
                ids += [START, *text(f"user\n{content}"), END, *text("\n")]
            else:
                ids += [START, *text("assistant\n"), THINK, *text("\n\n"), END_THINK, *text(f"\n{content}")]
                ids += [END, *text("\n")] if content else []
        self.check_room(len(ids))
        return {"input_ids": torch.tensor([ids], device=self.device)}

    def answer(self, text: str) -> list[int]:
        return [*self.vocabulary.tokenize_str(as_text(text, self.control_tokens)), END]

    def logits(self, keep: int, **inputs: Any) -> Tensor:
        encoder, embedding = self.model, self.model.model.embed_tokens
        embedded = embedding(inputs.pop("input_ids")).to(self.dtype)
        states = encoder.model(inputs_embeds=embedded, **{"use_cache": False} | inputs).last_hidden_state
        return encoder.host.unembed(embedding, states[:, -keep:])

    def for_decoding(self) -> LocalWriter:
        writer = copy.copy(self)
        if self.device.type == "cpu" and not quantized_layers(weights := self.model.state_dict()):
            writer.model = build(TextEncoder, self.model.config, weights, CpuDecodingHost())  # suits a few rows
        return writer

    def start(self, request: Request) -> Passes:
        name = cache_name(self.model.model)

        def forward(cache: Cache, logits_to_keep: int, **inputs: Any) -> Tensor:
            return self.logits(logits_to_keep, **{"use_cache": True, name: cache} | inputs)

        self.model.model.rotary_emb.to(self.device)
        kind = FixedPasses if self.graphs and can_use_cuda_graphs(self.model, self.device) else CachedPasses
        return kind(forward, self.prompt(request), self.device)
