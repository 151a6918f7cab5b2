"""Random weights of the published sizes."""

import json
from pathlib import Path

import torch
from safetensors.torch import save_file

from fibo_model.checkpoint.tokenizer import SMOLLM3_REPOSITORY
from support.tiny import lively, scheduler, wan_vae

SHARDS = 6


def write_random_transformer(folder):
    """16.6 GB, sharded as diffusers would."""
    from diffusers import BriaFiboTransformer2DModel

    with torch.device("meta"):
        transformer = BriaFiboTransformer2DModel(in_channels=48, num_layers=8)
    transformer.save_config(folder)
    shapes, files = {name: tensor.shape for name, tensor in transformer.state_dict().items()}, {}
    torch.manual_seed(0)

    def random(name):
        if len(shapes[name]) == 1:
            return 0.05 * torch.randn(shapes[name]) + name.endswith("weight")
        return torch.empty(shapes[name]).uniform_(-1, 1).mul_((3 / shapes[name][1]) ** 0.5)

    for shard in range(SHARDS):
        names, file = [*shapes][shard::SHARDS], f"diffusion_pytorch_model-{shard + 1:05}-of-{SHARDS:05}.safetensors"
        save_file({name: random(name).bfloat16() for name in names}, folder / file, {"format": "pt"})
        files |= dict.fromkeys(names, file)
    index = {"metadata": {}, "weight_map": files}
    (folder / "diffusion_pytorch_model.safetensors.index.json").write_text(json.dumps(index))


def link_smollm3(folder):
    """The real encoder and its tokenizer, as parts of a model folder."""
    from huggingface_hub import snapshot_download

    for file in Path(snapshot_download(SMOLLM3_REPOSITORY, allow_patterns=["*.json", "*.safetensors"])).iterdir():
        part = folder / ("tokenizer" if "token" in file.name else "text_encoder")
        part.mkdir(exist_ok=True)
        (part / file.name).symlink_to(file.resolve())


def write_random_model(folder):
    write_random_transformer(folder / "transformer")
    lively(wan_vae(160, 256, 2), 0).save_pretrained(folder / "vae")
    scheduler().save_config(folder / "scheduler")
    link_smollm3(folder)
    (folder / "model_index.json").write_text('{"_class_name": "BriaFiboPipeline"}')
