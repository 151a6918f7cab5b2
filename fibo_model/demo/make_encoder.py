"""Training the demo's tokenizer and text encoder.

FIBO's encoder understands language before the transformer ever sees it. This one gets its understanding from a
labelling task: at the end of each object it must name that object, and everywhere the scene's setting.
"""

import re
from random import Random
from typing import Any

import torch
import torch.nn.functional as F
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers
from torch import Tensor, nn

from ..caption import to_wire
from ..networks.text_encoder import TextEncoder
from .fitting import fit
from .scenes import BACKGROUNDS, COLORS, DEPTHS, LIGHTS, LOCATIONS, RADII, SHAPES, TINTS, Figure
from .wording import CaptionedScene, CaptionSampler

VOCABULARY, WIDTH, BATCH = 1280, 96, 24
CONFIG: dict[str, Any] = {
    "model_type": "smollm3", "vocab_size": VOCABULARY, "hidden_size": WIDTH, "intermediate_size": 192,
    "num_hidden_layers": 3, "num_attention_heads": 4, "num_key_value_heads": 4, "rope_theta": 10000.0,
    "bos_token_id": 0, "eos_token_id": 0, "pad_token_id": None,
}  # fmt: skip
PIECES = r'["{}\[\],]*[a-z_]+":["{\[]*|[ -]?[a-z]+'  # a key with its punctuation, or a word

THING = {"shape": [*SHAPES], "color": [*COLORS], "location": [*LOCATIONS], "size": [*RADII]}
SETTING = {"background": [*BACKGROUNDS], "light": [*LIGHTS], "conditions": [*TINTS], "depth": [*DEPTHS]}
# Classes of each label: what ends here (nothing, a listed object, one in prose), that thing, the setting, and whether
# the caption has a list of objects.
CLASSES = [3, *map(len, THING.values()), *map(len, SETTING.values()), 2]
UNLABELLED = -100
RESIDUAL_SIZE = 6  # as trained. Scaling it to about one changes no result, and suits the transformer's projections


def make_tokenizer(seed: int = 0) -> Tokenizer:
    """Byte-level BPE, so any text has tokens and the scenes' own words are one each."""
    sampler = CaptionSampler(Random(seed))
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer = normalizers.Lowercase()
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(PIECES), "isolated"), as_bytes])
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY, special_tokens=["<|bos|>"], initial_alphabet=as_bytes.alphabet(), show_progress=False
    )
    tokenizer.train_from_iterator((to_wire(sampler.caption(sampler.scene()).caption) for _ in range(4000)), trainer)
    return tokenizer


def _labelled(captioned: CaptionedScene, tokenizer: Tokenizer) -> tuple[Tensor, Tensor]:
    text = to_wire(captioned.caption)
    encoding = tokenizer.encode(text)
    labels = torch.full((len(encoding.ids), len(CLASSES)), UNLABELLED)
    labels[:, 0], labels[:, -1] = 0, int("objects" in captioned.caption)
    labels[:, 1 + len(THING) : -1] = torch.tensor([v.index(getattr(captioned.scene, k)) for k, v in SETTING.items()])

    def mark(position: int, kind: int, thing: Figure) -> None:
        values = [kind, *(options.index(getattr(thing, name)) for name, options in THING.items())]
        labels[encoding.char_to_token(position), : len(values)] = torch.tensor(values)

    end = 0
    for phrase, thing in captioned.prose:
        end = text.index(phrase, end) + len(phrase)
        mark(end, 2, thing)
    for brace, thing in zip(re.finditer("}", text), captioned.scene.things if "objects" in captioned.caption else ()):
        mark(brace.start(), 1, thing)
    return torch.tensor(encoding.ids), labels


def make_encoder(tokenizer: Tokenizer, steps: int, seed: int = 0) -> TextEncoder:
    torch.manual_seed(seed)
    encoder, head = TextEncoder(CONFIG), nn.Linear(WIDTH, sum(CLASSES))
    for name, weight in encoder.named_parameters():
        if weight.ndim == 2:
            nn.init.normal_(weight, std=0.3 if "embed" in name else 0.04)
    rng = Random(seed)
    samplers = CaptionSampler(rng), CaptionSampler(rng, noise=0.12)
    queue: list[list[tuple[Tensor, Tensor]]] = []

    def loss_at(_: float) -> Tensor:
        if not queue:  # batches of similar length waste little on padding
            rows = [_labelled(t.caption(t.scene()), tokenizer) for t in rng.choices(samplers, k=4 * BATCH)]
            rows.sort(key=lambda row: len(row[0]))
            queue.extend(rng.sample([rows[i : i + BATCH] for i in range(0, len(rows), BATCH)], 4))
        rows = queue.pop()
        ids = nn.utils.rnn.pad_sequence([ids for ids, _ in rows], batch_first=True)
        labels = nn.utils.rnn.pad_sequence([labels for _, labels in rows], True, UNLABELLED).flatten(0, 1)
        logits = head(encoder(ids, torch.float32)[:, :, -1]).flatten(0, 1).split(CLASSES, -1)
        return torch.stack([F.cross_entropy(scores, truth) for scores, truth in zip(logits, labels.T)]).mean()

    fit(nn.ModuleList([encoder, head]), loss_at, steps, 4e-3, "text encoder")
    for name, weight in encoder.requires_grad_(False).named_parameters():
        if name.endswith(("embed_tokens.weight", "o_proj.weight", "down_proj.weight")):
            weight.div_(RESIDUAL_SIZE)
    return encoder
