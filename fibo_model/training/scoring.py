"""The paper's two quality scores, for choosing and labelling the aesthetic stage's images."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
import torch.nn.functional as F
from PIL import Image, ImageOps
from torch import Tensor

from ..caption import level_of
from ..caption.paths import overlay
from ..checkpoint.files import read_stored
from ..checkpoint.pretrained import load_pretrained
from ..errors import FiboError
from ..files.pixels import to_tensor
from .dataset import Dataset
from .examples import Example

CLIP_MEAN, CLIP_STD = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
PICKSCORE_DIVISOR = 26  # brings raw scores to the range of Bria's levels; inferred
BATCH = 8

Scorer = Callable[[list[Image.Image], list[str]], Tensor]


def _embedding(model: Any, images: list[Image.Image]) -> Tensor:
    side = model.vision_model.config.image_size
    pixels = torch.stack([to_tensor(ImageOps.fit(image, (side, side), Image.Resampling.BICUBIC)) for image in images])
    pixels = (pixels - torch.tensor(CLIP_MEAN)[:, None, None]) / torch.tensor(CLIP_STD)[:, None, None]
    return F.normalize(model.visual_projection(model.vision_model(pixels.to(model.device)).pooler_output), dim=-1)


def aesthetic_scorer(folder: Path, device: torch.device) -> Scorer:
    """LAION's predictor: linear layers, stored as `layers.N` beside a CLIP image encoder, on its unit embedding."""
    from transformers import CLIPVisionModelWithProjection

    model, tensors = load_pretrained(CLIPVisionModelWithProjection, folder).to(device), read_stored(folder).tensors
    numbers = sorted({int(name.split(".")[1]) for name in tensors if name.startswith("layers.")})
    if not numbers:
        raise FiboError(f"{folder} is CLIP alone; LAION's aesthetic predictor was expected.")

    def score(images: list[Image.Image], _: list[str]) -> Tensor:
        x = _embedding(model, images)
        for number in numbers:
            x = F.linear(x, tensors[f"layers.{number}.weight"].to(x), tensors[f"layers.{number}.bias"].to(x))
        return x[:, 0]

    return score


def preference_scorer(folder: Path, device: torch.device) -> Scorer:
    """PickScore: a CLIP's logit for the image and the start of its short description."""
    from transformers import AutoTokenizer, CLIPModel

    model = load_pretrained(CLIPModel, folder).to(device)
    tokenizer = AutoTokenizer.from_pretrained(folder, local_files_only=True, trust_remote_code=False)
    longest = model.config.text_config.max_position_embeddings

    def score(images: list[Image.Image], texts: list[str]) -> Tensor:
        tokens = tokenizer(texts, padding=True, truncation=True, max_length=longest, return_tensors="pt").to(device)
        text = model.text_projection(model.text_model(tokens.input_ids, tokens.attention_mask).pooler_output)
        return model.logit_scale.exp() * F.cosine_similarity(text, _embedding(model, images)) / PICKSCORE_DIVISOR

    return score


@torch.no_grad()
def score_dataset(
    dataset: Dataset,
    aesthetic_model: Path | None,
    preference_model: Path | None,
    keep_best: int,
    device: torch.device,
    progress: Callable[[int, int], object] = lambda done, count: None,
) -> Dataset:
    """Write each model's level into the captions, and keep the `keep_best` percent with the best mean rank."""
    choices = {
        "aesthetic_score": (aesthetic_scorer, aesthetic_model),
        "preference_score": (preference_scorer, preference_model),
    }
    scorers = {name: make(folder, device) for name, (make, folder) in choices.items() if folder}
    if not scorers:
        raise FiboError("Scoring needs aesthetic_model or preference_model: download aesthetic-predictor or PickScore.")
    examples, scores = dataset.examples, {name: list[float]() for name in scorers}
    for start in range(0, len(examples), BATCH):
        batch = examples[start : start + BATCH]
        images = [example.picture.image(512) for example in batch]
        texts = [str(json.loads(example.caption).get("short_description", "")) for example in batch]
        for name, scorer in scorers.items():
            scores[name] += scorer(images, texts).tolist()
        progress(start + len(batch), len(examples))

    ranks = [torch.tensor(values).argsort(stable=True).argsort().tolist() for values in scores.values()]
    order = sorted(range(len(examples)), key=lambda i: -fmean(rank[i] for rank in ranks))
    best = set(order[: -(-len(examples) * keep_best // 100)])
    kept, lines = [], [f"Scores (kept {len(best)} of {len(examples)}):"]
    for i in order:
        levels = {name: level_of(name, values[i]) for name, values in scores.items()}
        shown = ", ".join(f"{name} {scores[name][i]:.2f} ({level})" for name, level in levels.items())
        lines.append(f"  {examples[i].where}: {shown}" + ("" if i in best else "; left out"))
        if i in best:
            kept.append(examples[i].with_caption(partial(overlay, top={"aesthetics": levels})))

    def in_format_1() -> list[Example]:
        earlier = Dataset(dataset.in_format_1())
        return score_dataset(earlier, aesthetic_model, preference_model, keep_best, device).examples

    return replace(dataset, examples=kept, remarks=[*dataset.remarks, *lines], in_format_1=in_format_1)
