"""One LoRA training step at real width, beside Bria's recipe.

That recipe is diffusers with peft and gradient checkpointing, with a full attention mask, and with the VAE and the text
encoder run on every step. Ours has 200 captions, which it reads from disk. It is charged their encoding, spread over
the 4,000 passes of a default run. It is timed with all, three fifths and none of its blocks recomputed. With fewer than
all 46 blocks, both sides are charged only that share of their encoders' time.
"""

import tempfile
from pathlib import Path

import torch
import torch.nn.functional as F
from common import DEVICE, STATES, TEXT_TOKENS, options, timed, transformer_pair
from peft import LoraConfig
from safetensors.torch import load
from transformers import SmolLM3Config, SmolLM3ForCausalLM

from fibo_model.checkpoint.components import build
from fibo_model.checkpoint.files import write_tensors
from fibo_model.checkpoint.variants import Defaults
from fibo_model.networks.text_encoder import TextEncoder
from fibo_model.sampling.pipeline import Pipeline
from fibo_model.training.adapters import lora_pairs
from fibo_model.training.batches import Batch
from fibo_model.training.config import TrainConfig
from fibo_model.training.trainer import Trainer
from support.oracle import velocity
from support.tiny import wan_vae

RANK, CAPTIONS, PASSES = 64, 200, 4000


@torch.no_grad()
def text_seconds(args, share):
    """Theirs and ours, on an encoder with that share of SmolLM3's layers and vocabulary."""
    sizes = {"num_hidden_layers": max(round(36 * share), 1), "vocab_size": round(128256 * share), "pad_token_id": None}
    with DEVICE:
        theirs = SmolLM3ForCausalLM(SmolLM3Config(**sizes)).to(args.dtype).eval()
    ours = build(TextEncoder, sizes, theirs.model.state_dict(prefix="model."))
    ids = torch.randint(1000, (1, TEXT_TOKENS), device=DEVICE)
    runs = lambda: theirs(ids, output_hidden_states=True), lambda: ours(ids, args.dtype)
    return [timed(run, args.repeats)[0] for run in runs]


def compare(args, size, share, trainer, theirs, optimizer, texts):
    side, like = size // 16, {"device": DEVICE, "dtype": args.dtype}
    clean, noise = torch.randn(2, 1, 48, side, side, device=DEVICE)
    sigma, states = torch.full((1,), 0.6, device=DEVICE), torch.randn(1, TEXT_TOKENS, STATES, 2048, **like)
    with torch.no_grad():
        vae, pixels = wan_vae(160, 256, 2).to(**like), torch.randn(1, 3, 1, size, size, **like)
        vae_seconds = timed(lambda: vae.encode(pixels), args.repeats)[0] * share
        ahead = trainer.base.modulate(sigma, args.dtype)
    write_tensors(stored := args.scratch / "states", {"states": states.cpu()})

    def our_step():
        read = load(stored.read_bytes())["states"].to(DEVICE)
        trainer.losses(Batch([], clean, None, noise, sigma, read, [TEXT_TOKENS], modulations=ahead)).sum().backward()
        trainer.clip_gradients()
        trainer.update(0)

    def their_step():
        mask = torch.zeros(1, 1, *[TEXT_TOKENS + side**2] * 2, **like)
        predicted = velocity(theirs, torch.lerp(clean, noise, 0.6).to(args.dtype), states, sigma, mask)
        F.mse_loss(predicted.float(), noise - clean).backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()

    their_time, blocks = timed(their_step, args.repeats)[0] + texts[0] + vae_seconds, sum(args.blocks)
    print(f"LoRA step {size}²: Bria's recipe {their_time:.2f} s (text {texts[0]:.2f}, VAE {vae_seconds:.2f})")
    for keeping in (0, blocks * 2 // 5, blocks):
        trainer.recompute(True, keeping)
        ours = timed(our_step, args.repeats)[0] + (texts[1] + vae_seconds) * CAPTIONS / PASSES
        print(f"  {blocks - keeping} of {blocks} blocks recomputed: {ours:.2f} s, {their_time / ours:.2f}x", flush=True)


if __name__ == "__main__":
    args = options(__doc__, [512, 1024], torch.float32)
    share = sum(args.blocks) / 46
    texts = text_seconds(args, share)
    ours, theirs = transformer_pair(args.blocks, args.dtype)
    pipeline = Pipeline(ours, None, None, None, DEVICE, args.dtype, Defaults())
    trainer = Trainer(pipeline, TrainConfig(rank=RANK))
    theirs.add_adapter(LoraConfig(r=RANK, lora_alpha=RANK, target_modules=[*lora_pairs(trainer.network)]))
    theirs.enable_gradient_checkpointing()
    optimizer = torch.optim.AdamW([p for p in theirs.parameters() if p.requires_grad])
    with tempfile.TemporaryDirectory() as scratch:
        args.scratch = Path(scratch)
        for size in args.sizes:
            compare(args, size, share, trainer, theirs, optimizer, texts)
