"""FIBO at its full depth and 1/32 of its width. With 1/32 of the tokens, everything takes 1/1024 of its memory."""

import torch

from fibo_model.caption import to_wire, with_scores
from fibo_model.checkpoint.variants import Defaults
from fibo_model.networks.text_encoder import CaptionTokenizer, TextEncoder
from fibo_model.networks.transformer import Transformer, TransformerConfig
from fibo_model.networks.vae import Vae, VaeConfig
from fibo_model.sampling.pipeline import Pipeline
from support.tiny import byte_tokenizer, lively

SIZE = 176  # stands for 1024
CAPTION_TOKENS = 36  # for 1,160
CAPTION = {"short_description": "x" * (CAPTION_TOKENS - 2)}
ENCODER = {
    "model_type": "smollm3", "hidden_size": 64, "intermediate_size": 344, "num_hidden_layers": 36, "vocab_size": 4008,
    "num_attention_heads": 4, "num_key_value_heads": 1, "bos_token_id": 0, "eos_token_id": 0, "pad_token_id": None,
}  # fmt: skip


def _tokenizer():
    """Bytes, but for the JSON around the text, which alone would be too long at this scale."""
    tokenizer = byte_tokenizer().backend_tokenizer
    for wire in (to_wire(CAPTION), to_wire(with_scores(CAPTION))):
        tokenizer.add_tokens(wire.split(CAPTION["short_description"]))
    return CaptionTokenizer(tokenizer.to_str(), 0)


def write_miniature(folder):
    networks = (
        Transformer(TransformerConfig(heads=3, head_dim=32, text_dim=64, rope_axes=(4, 14, 14))),
        TextEncoder(ENCODER),
        Vae(VaeConfig(encoder_widths=(5, 5, 10, 20, 20), decoder_widths=(32, 32, 32, 16, 8))),
    )
    transformer, encoder, vae = (lively(network, 0) for network in networks)
    defaults, cpu = Defaults(steps=1, cfg=1, size=SIZE), torch.device("cpu")
    Pipeline(transformer, _tokenizer(), encoder, vae, cpu, torch.float32, defaults).save(folder, torch.bfloat16)
    return folder
