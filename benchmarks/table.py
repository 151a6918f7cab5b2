"""Speed, memory, loading and quantization on this machine. Rows that need ComfyUI say so where it is absent."""

import logging
import tempfile
from pathlib import Path

import in_comfyui
import memory
import torch
from common import ON_GPU, options, row, timed, transformer_pair
from step import STEPS, Step

from fibo_model.checkpoint.convert import quantizable_layers
from fibo_model.cli.comfyui import find_comfyui
from fibo_model.networks.compiling import compiled_blocks
from fibo_model.networks.memory import decode_bytes
from fibo_model.networks.transformer import Transformer, TransformerConfig
from fibo_model.networks.vae import VaeConfig
from support.full_size import write_random_transformer
from support.tiny import relative_error

NO_COMFYUI = "not measured: needs ComfyUI"


def speed(args, scratch):
    step = Step(*transformer_pair(args.blocks, args.dtype), args.sizes[0])
    (ours, _, result), (theirs, expected) = step.time_ours(args.repeats), step.time_theirs(args.repeats)
    difference = relative_error(result, expected)
    row("a step", f"{ours:.3g} s for diffusers' {theirs:.3g} s: **{theirs / ours:.2f}x**, {difference:.1%} apart")
    if find_comfyui():
        seconds = in_comfyui.through_ksampler(step, scratch, args.repeats)
        row("a step through KSampler", f"{seconds:.3g} s: **{seconds / ours - 1:+.1%}**")
    else:
        row("a step through KSampler", NO_COMFYUI)

    compiling, _ = timed(lambda: step.time_ours(1, compiled_blocks()), 1)
    compiled = step.time_ours(args.repeats, compiled_blocks())[0]
    with torch.compiler.set_stance("fail_on_recompile"):
        Step(step.ours, step.theirs, 256, 77).time_ours(1, compiled_blocks())
    kept = "kept for another length and size" if compiled_blocks().code else "which failed"
    row("a step, our blocks compiled", f"{compiled:.3g} s, after {compiling - compiled:.0f} s of compiling, {kept}")
    for block in (*step.theirs.transformer_blocks, *step.theirs.single_transformer_blocks):
        block.compile()
    step.time_theirs(1)
    theirs = step.time_theirs(args.repeats)[0]
    ratios = f"**{theirs / ours:.2f}x**, or {theirs / compiled:.2f}x with ours compiled"
    row("against diffusers' compiled blocks", f"{theirs:.3g} s: {ratios}")
    whole = f"{STEPS * ours:.1f} s, or {STEPS * compiled:.1f} s compiled" if ON_GPU else "not measured"
    row("50 steps at full depth on a GPU", whole)


def resident(args, _scratch):
    with torch.device("meta"):
        network = Transformer(TransformerConfig())
    count = sum(weight.numel() for weight in network.step_parameters())
    narrow = sum(network.get_submodule(name).weight.numel() for name in quantizable_layers(network.state_dict()))
    sizes = f"**{2 * count / 1e9:.1f} GB** in bf16, **{(2 * count - narrow) / 1e9:.1f} GB** in 8 bits"
    row("weights resident while sampling", sizes)
    size = args.sizes[0]
    weights, used = memory.alone(memory.decode, size, args.dtype)
    estimate = decode_bytes(VaeConfig(), size**2, args.dtype) / 1e9
    parts = f"{weights / 1e9:.1f} of weights and {used.bytes / 1e9:.1f} of work, estimated at {estimate:.1f}"
    row("a decode's peak", f"**{(weights + used.bytes) / 1e9:.1f} GB**: {parts}; {used.seconds:.3g} s")


def loading(_args, scratch):
    memory.alone(write_random_transformer, folder := scratch / "transformer")
    size = sum(file.stat().st_size for file in folder.iterdir())
    memory.alone(memory.load, folder, "the command")  # so that each finds the files in the system's cache
    for loader in ("diffusers", "the command", *(["ComfyUI"] if find_comfyui() else [])):
        used = memory.alone(memory.load, folder, loader)
        row(f"loading {size / 1e9:.1f} GB, {loader}", f"{used.seconds:.2f} s, {used.bytes / size:.2f}x in RAM")


def quantization(_args, scratch):
    if not find_comfyui():
        return row("quantization errors", NO_COMFYUI)
    in_comfyui.importer()
    in_comfyui.quantized_demo(scratch)
    in_comfyui.quantized_smollm3(scratch)


PARTS = {part.__name__: part for part in (loading, resident, speed, quantization)}

if __name__ == "__main__":
    args = options(__doc__, [1024], parts=[*PARTS])
    logging.disable(logging.INFO)
    print("| | measured |\n|---|---|")
    for name in args.parts:
        with tempfile.TemporaryDirectory() as scratch, torch.inference_mode():
            PARTS[name](args, Path(scratch))
