"""One sampling step with CFG, beside diffusers on the same weights."""

import torch
import torch.nn.functional as F
from common import DEVICE, STATES, TEXT_TOKENS, kernels, options, timed, transformer_pair

from fibo_model.networks.transformer import context_for
from support.oracle import text_arguments, velocity
from support.tiny import relative_error

STEPS = 50  # work that we do once a run is charged at one fiftieth


def compare(args, ours, theirs, size):
    side, like = size // 16, {"device": DEVICE, "dtype": args.dtype}
    latent = torch.randn(1, 48, side, side, **like)
    references = [torch.randn_like(latent) for _ in range(args.references)]
    negative, positive = (torch.randn(1, length, STATES, 2048, **like) for length in (1, TEXT_TOKENS))
    sigmas = torch.linspace(1, 1 / STEPS, STEPS, device=DEVICE)

    def prepare():
        return [ours.project_text(states) for states in (negative, positive)], ours.modulate(sigmas, args.dtype)

    once, (texts, table) = timed(prepare, args.repeats)

    def our_step():
        contexts = [context_for(ours.config, text[0].shape[1], latent, references) for text in texts]
        return torch.cat(
            [ours.denoise(latent, t, [m[:1] for m in table], c, references) for t, c in zip(texts, contexts)]
        )

    padded = torch.cat([F.pad(negative, (0, 0, 0, 0, 0, TEXT_TOKENS - 1)), positive])
    inputs = text_arguments(theirs, padded)
    mask = torch.ones(2, 1, 1, TEXT_TOKENS + (1 + args.references) * side**2, dtype=torch.bool, device=DEVICE)
    mask[0, ..., 1:TEXT_TOKENS] = False

    def their_step():
        with kernels(args):
            return velocity(theirs, torch.cat([latent] * 2), inputs, sigmas[:1].expand(2), mask, references)

    our_time, our_result = timed(our_step, args.repeats)
    their_time, their_result = timed(their_step, args.repeats)
    our_time += once / STEPS
    error = relative_error(our_result, their_result)
    print(
        f"step {size}², {args.references} references: diffusers {their_time:.3f} s, ours {our_time:.3f} s, "
        f"{their_time / our_time:.2f}x, relative difference {error:.1e}",
        flush=True,
    )


if __name__ == "__main__":
    args = options(__doc__, [512, 1024])
    with torch.inference_mode():
        pair = transformer_pair(args.blocks, args.dtype)
        for size in args.sizes:
            compare(args, *pair, size)
