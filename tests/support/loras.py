"""LoRAs in the forms that trainers save, each with the weights that peft or diffusers makes of it."""

import copy
import json
from functools import partial

import peft
import torch
from diffusers import BriaFiboPipeline
from safetensors.torch import load_file, save_file

TARGETS = ["to_q", "to_out.0", "proj_mlp", "proj_out", "net.2", "norm.linear", "caption_projection.1.linear"]


def _trained(transformer, config):
    """peft starts an adapter at no effect, so its parameters get random values."""
    model, generator = peft.get_peft_model(copy.deepcopy(transformer), config), torch.Generator().manual_seed(4)
    for weight in model.parameters():
        if weight.requires_grad:
            weight.data += 0.1 * torch.randn(weight.shape, generator=generator)
    return model


def peft_folder(transformer, folder, kind=peft.LoraConfig, **settings):
    alpha = {"lora_alpha" if kind is peft.LoraConfig else "alpha": 16}
    model = _trained(transformer, kind(**{"r": 4, "target_modules": TARGETS} | alpha | settings))
    model.save_pretrained(folder)
    return folder / "adapter_model.safetensors", model.merge_and_unload().state_dict()


def _peft_parts(transformer, folder, **settings):
    """Tensors under the layers' bare names, the config, and the merged weights. `folder` is left empty."""
    file, merged = peft_folder(transformer, folder, **settings)
    tensors = {key.removeprefix("base_model.model."): tensor.clone() for key, tensor in load_file(file).items()}
    config = json.loads((folder / "adapter_config.json").read_bytes())
    for each in folder.iterdir():
        each.unlink()
    return tensors, config, merged


def diffusers_file(transformer, folder, **settings):
    tensors, config, merged = _peft_parts(transformer, folder, **settings)
    BriaFiboPipeline.save_lora_weights(folder, tensors, transformer_lora_adapter_metadata=config)
    return folder / "pytorch_lora_weights.safetensors", merged


def respelt(transformer, folder, prefix, endings, joiner=".", **settings):
    """With alpha as a tensor, as kohya's format has it."""
    tensors, _, merged = _peft_parts(transformer, folder, **settings)
    renamed = {}
    for key, tensor in tensors.items():
        ending = next((ending for ending in endings if key.endswith(ending)), "." + key.rpartition(".")[2])
        layer = prefix + key.removesuffix(ending).replace(".", joiner)
        renamed[layer + endings.get(ending, ending)] = tensor[:, None] if tensor.ndim == 1 else tensor
        renamed[f"{layer}.alpha"] = torch.tensor(16.0)
    save_file(renamed, folder / "lora.safetensors")
    return folder / "lora.safetensors", merged


def _halves(down, up):
    return {".lora_A.weight": down, ".lora_B.weight": up}


KOHYA = _halves(".lora_down.weight", ".lora_up.weight")
DORA_SCALE = {".lora_magnitude_vector": ".dora_scale"}
FORMS = {
    "diffusers' metadata": diffusers_file,
    "diffusers' patterns": partial(diffusers_file, rank_pattern={"to_q": 2}, alpha_pattern={r"1\.attn\.to_q": 3}),
    "peft": peft_folder,
    "peft's rsLoRA": partial(peft_folder, use_rslora=True, alpha_pattern={"^proj_out": 2}),
    "peft's DoRA": partial(peft_folder, use_dora=True),
    "peft's biases": partial(peft_folder, lora_bias=True, target_modules=["to_q", "proj_mlp"], bias="lora_only"),
    "peft's saved modules": partial(peft_folder, modules_to_save=["x_embedder"], bias="all"),
    "peft's LoKr": partial(peft_folder, kind=peft.LoKrConfig, alpha=3),
    "peft's LoHa": partial(peft_folder, kind=peft.LoHaConfig),
    "kohya": partial(respelt, prefix="lora_unet_", endings=KOHYA, joiner="_"),
    "OneTrainer": partial(respelt, prefix="lora_transformer_", endings=KOHYA, joiner="_"),
    "OneTrainer's DoRA": partial(
        respelt, prefix="lora_transformer_", endings=KOHYA | DORA_SCALE, joiner="_", use_dora=True
    ),
    "old diffusers": partial(respelt, prefix="transformer.", endings=_halves(".lora.down.weight", ".lora.up.weight")),
    "ai-toolkit's LoKr": partial(respelt, prefix="diffusion_model.", endings={}, kind=peft.LoKrConfig, r=1),
}


def with_weights(pipeline, transformer_weights):
    changed = copy.deepcopy(pipeline)
    changed.transformer.load_state_dict(transformer_weights)
    return changed


def encoder_lora(encoder, prefix="text_encoders."):
    """Its tensors, and the encoder with them merged."""
    merged, tensors, generator = copy.deepcopy(encoder), {}, torch.Generator().manual_seed(6)
    for name, layer in merged.named_modules():
        if name.endswith(("v_proj", "down_proj")):
            down = torch.randn(2, layer.in_features, generator=generator) / 2
            up = torch.randn(layer.out_features, 2, generator=generator) / 2
            tensors |= {f"{prefix}{name}.lora_A.weight": down, f"{prefix}{name}.lora_B.weight": up}
            layer.weight += up @ down
    return tensors, merged
