"""Generate and Refine beside transformers.generate: the same model, prompt and grammar, decoded greedily."""

import argparse
import json
from pathlib import Path

import torch
from common import DEVICE, ON_GPU, timed
from huggingface_hub import try_to_load_from_cache
from transformers import AutoModelForCausalLM, SmolLM3Config

from fibo_model.checkpoint.components import build
from fibo_model.checkpoint.tokenizer import SMOLLM3_REPOSITORY
from fibo_model.expand.local.encoder import EncoderWriter
from fibo_model.expand.request import Request
from fibo_model.networks.text_encoder import CaptionTokenizer, TextEncoder
from support.writers import chat_tokenizer, plain_generate


def real_model(folder, dtype):
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=dtype).to(DEVICE)
    return model, (folder / "tokenizer.json").read_text(encoding="utf-8")


def writer_on(model, tokenizer):
    """Ours, on the very same tensors."""
    weights = {name: tensor for name, tensor in model.state_dict().items() if name.startswith("model.")}
    encoder = build(TextEncoder, model.config.to_dict(), weights)
    return EncoderWriter(encoder, CaptionTokenizer(tokenizer, 0), DEVICE, model.dtype)


def compare(model, writer, request):
    passes = []
    ours, text = timed(lambda: writer.write(request, passes.append), 1)
    prompt = {"input_ids": torch.tensor([writer.prompt(request)], device=DEVICE)}
    print(
        f"{request.task}: {writer.count(text)} tokens in {len([*filter(None, passes)]) - 1} passes, ours {ours:.1f} s",
        flush=True,
    )
    theirs, plain = timed(lambda: plain_generate(writer, model, prompt, request), 1)
    print(f"  transformers {theirs:.1f} s, {theirs / ours:.2f}x, the same text: {text == plain}", flush=True)
    return json.loads(text)


def pass_times(dtype):
    """Without the weights: what a pass costs each side, on a random model of SmolLM3's size."""
    with DEVICE:
        model = AutoModelForCausalLM.from_config(SmolLM3Config(), dtype=dtype)
    writer, request = writer_on(model, chat_tokenizer().backend_tokenizer.to_str()), Request("generate", "a fox")
    ids, passes = torch.tensor([writer.prompt(request)], device=DEVICE), writer.start(request)
    passes([], 1)
    for width in (1, 8, 32):
        print(f"a pass of {width}: {timed(lambda n=width: passes([5] * n, n), 5)[0] * 1000:.1f} ms")
    short, long = (timed(lambda n=n: model.generate(ids, min_new_tokens=n, max_new_tokens=n), 2)[0] for n in (1, 41))
    print(f"a token of transformers.generate: {(long - short) / 40 * 1000:.1f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    cached = try_to_load_from_cache(SMOLLM3_REPOSITORY, "config.json")
    parser.add_argument("--model", type=Path, default=cached and Path(cached).parent, help="SmolLM3-3B's folder")
    parser.add_argument("--idea", default="a street musician with a cello in a subway station")
    parser.add_argument("--change", default="give her a red coat")
    args, dtype = parser.parse_args(), torch.bfloat16 if ON_GPU else torch.float32
    with torch.inference_mode():
        if not args.model:
            pass_times(dtype)
        else:
            model, tokenizer = real_model(args.model, dtype)
            writer = writer_on(model, tokenizer)
            caption = compare(model, writer, Request("generate", args.idea, temperature=0))
            compare(model, writer, Request("refine", args.change, caption, temperature=0))
