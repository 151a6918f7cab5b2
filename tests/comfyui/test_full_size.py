"""The whole job at full size. Opt-in: `pytest tests/comfyui/test_full_size.py -s --full-size DIR`.

DIR may hold the published weights. If it doesn't exist, it is filled with a random transformer and VAE of the
published sizes (19 GB) and the real SmolLM3-3B. The parts run in turn, to fit 24 GB of RAM.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from fibo_model.caption import read_to_generate, to_wire
from fibo_model.networks.vae import normalize
from fibo_model.sampling.pipeline import Pipeline
from support.captions import LIGHTHOUSE
from support.full_size import write_random_model
from support.oracle import SameKernels, velocity
from support.server import Graph, comfyui
from support.tiny import relative_error


@torch.no_grad()
def test_a_real_caption_through_the_full_size_model(request, comfyui_root, tmp_path):
    from diffusers import BriaFiboTransformer2DModel
    from transformers import AutoModel, AutoTokenizer

    folder = Path(request.config.getoption("--full-size") or pytest.skip("opt-in: give --full-size DIR")).resolve()
    if not folder.exists():
        write_random_model(folder)
    caption = LIGHTHOUSE
    noise, sigma = torch.randn(1, 48, 16, 16, generator=torch.Generator().manual_seed(7)), torch.ones(1)

    (tmp_path / "models" / "fibo").mkdir(parents=True)
    (tmp_path / "models" / "fibo" / "FIBO").symlink_to(folder, target_is_directory=True)
    with comfyui(comfyui_root, tmp_path, "--cpu") as server:
        g = Graph()
        loader = g.FiboLoader(model="FIBO")
        text = g.FiboTextEncode(clip=loader[1], caption=caption)
        sampled = g.sampler(loader[0], text[0], text[1], g.empty(256, 256), steps=1, cfg=1)
        latent = g.SaveLatent(samples=sampled, filename_prefix="step")
        saved = g.FiboSaveImage(
            images=g.VAEDecode(samples=sampled, vae=loader[2])[0], caption=text[2], filename_prefix="lighthouse"
        )
        outputs = server.run(g, timeout=3600)
        [image], in_comfyui = (
            server.pictures(outputs[saved]),
            noise - normalize(server.latent(outputs[latent])[:, :, 0]),
        )
        print(shutil.copy(server.file(outputs[saved]["images"][0]), folder.with_name("lighthouse.png")))
    assert outputs[text]["text"] == ["787 of 3,000 tokens"]
    assert image.size == (256, 256) and np.asarray(image).std() > 5

    wire, pipeline = to_wire(read_to_generate(caption)[0]), Pipeline.load(folder, torch.bfloat16, torch.device("cpu"))
    assert sum(p.numel() for p in pipeline.transformer.parameters()) == 8_285_836_848
    ours = pipeline.transformer(noise.bfloat16(), pipeline.encode_text(wire)[None], sigma)
    del pipeline
    with SameKernels():
        ids = AutoTokenizer.from_pretrained(folder / "tokenizer")(wire, return_tensors="pt").input_ids
        states = AutoModel.from_pretrained(folder / "text_encoder", dtype=torch.bfloat16)(
            ids, output_hidden_states=True
        )
        transformer = BriaFiboTransformer2DModel.from_pretrained(folder / "transformer", torch_dtype=torch.bfloat16)
        theirs = velocity(transformer, noise.bfloat16(), torch.stack(states.hidden_states, 2), sigma)

    # ComfyUI computes in float32 on a CPU, so its distance from diffusers is diffusers' own rounding.
    rounding, apart = relative_error(theirs, in_comfyui), relative_error(ours, theirs)
    print(f"diffusers in bf16 is {rounding:.4f} from ComfyUI in float32, and {apart:.4f} from ours in bf16")
    print(f"ours in bf16 is {relative_error(ours, in_comfyui):.4f} from ComfyUI in float32")
    assert rounding < 0.05
    assert apart < 1.5 * rounding
