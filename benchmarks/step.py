"""One sampling step with CFG, beside diffusers on the same weights."""

from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from common import STATES, TEXT_TOKENS, options, row, timed, transformer_pair

from fibo_model.networks.transformer import context_for
from support.oracle import text_arguments, velocity
from support.tiny import relative_error

STEPS = 50  # work that we do once a run is charged at one fiftieth


@dataclass
class Step:
    ours: torch.nn.Module
    theirs: torch.nn.Module
    size: int
    tokens: int = TEXT_TOKENS
    batch: int = 1
    reference_count: int = 0

    def __post_init__(self):
        side, like = self.size // 16, {"device": self.theirs.device, "dtype": self.theirs.dtype}
        self.latent = torch.randn(self.batch, 48, side, side, **like)
        self.references = [torch.randn_like(self.latent[:1]) for _ in range(self.reference_count)]
        self.states = [torch.randn(1, length, STATES, 2048, **like) for length in (1, self.tokens)]
        self.sigmas = torch.linspace(1, 1 / STEPS, STEPS, device=self.theirs.device)
        self.once, (self.texts, self.table) = timed(self.prepare, 2)

    def prepare(self):
        return [*map(self.ours.project_text, self.states)], self.ours.modulate(self.sigmas, self.latent.dtype)

    def our_pass(self, text, compiled=None):
        context = context_for(self.ours.config, text[0].shape[1], self.latent, self.references)
        modulations = [rows[:1] for rows in self.table]
        return self.ours.denoise(self.latent, text, modulations, context._replace(compiled=compiled), self.references)

    def time_ours(self, repeats, compiled=None):
        """The step's seconds, those of the negative's and the caption's pass, and the result."""
        passes = [timed(lambda text=text: self.our_pass(text, compiled), repeats) for text in self.texts]
        seconds, results = zip(*passes)
        return sum(seconds) + self.once / STEPS, seconds, torch.cat(results)

    @cached_property
    def their_inputs(self):
        negative, positive = self.states
        padded = torch.cat([F.pad(negative, (0, 0, 0, 0, 0, self.tokens - 1)), positive])
        length = self.tokens + (1 + self.reference_count) * (self.size // 16) ** 2
        mask = torch.ones(2 * self.batch, 1, 1, length, dtype=torch.bool, device=self.theirs.device)
        mask[: self.batch, ..., 1 : self.tokens] = False
        text = text_arguments(self.theirs, padded.repeat_interleave(self.batch, 0))
        return torch.cat([self.latent] * 2), text, self.sigmas[:1].expand(2 * self.batch), mask, self.references

    def time_theirs(self, repeats):
        inputs = self.their_inputs
        return timed(lambda: velocity(self.theirs, *inputs), repeats)


if __name__ == "__main__":
    args = options(__doc__, [512, 1024], tokens=TEXT_TOKENS, batch=1, references=0)
    with torch.inference_mode():
        pair = transformer_pair(args.blocks, args.dtype)
        for size in args.sizes:
            step = Step(*pair, size, args.tokens, args.batch, args.references)
            (ours, _, result), (theirs, expected) = step.time_ours(args.repeats), step.time_theirs(args.repeats)
            row(
                f"{size}², {args.tokens} tokens, batch {args.batch}, {args.references} references",
                *(f"{theirs:.3g} s", f"{ours:.3g} s", f"{theirs / ours:.2f}x"),
                f"difference {relative_error(result, expected):.1%}",
            )
