"""Small random scoring models in the published layouts."""

import json

import torch
from safetensors.torch import load_file, save_file

from support.tiny import byte_tokenizer, lively

TOWER = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
VISION = TOWER | {"image_size": 32, "patch_size": 8}


def aesthetic_predictor(folder):
    """Its config points at remote code, as the published one does."""
    from transformers import CLIPVisionConfig, CLIPVisionModelWithProjection

    model = lively(CLIPVisionModelWithProjection(CLIPVisionConfig(**VISION, projection_dim=8)), 0)
    model.save_pretrained(folder)
    head = lively(torch.nn.Sequential(torch.nn.Linear(8, 6), torch.nn.Dropout(), torch.nn.Linear(6, 1)), 1)
    head[2].bias += 6.5
    save_file(
        load_file(folder / "model.safetensors") | head.state_dict(prefix="layers."), folder / "new", {"format": "pt"}
    )
    (folder / "new").replace(folder / "model.safetensors")
    remote = {"model_type": "aesthetics_predictor", "auto_map": {"AutoModel": "modeling_v2.Predictor"}}
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | remote))
    (folder / "modeling_v2.py").write_text("raise SystemExit('remote code ran')")
    return model, head


def pickscore(folder):
    from transformers import CLIPConfig, CLIPModel

    text = TOWER | {"vocab_size": 257, "bos_token_id": 0, "eos_token_id": 2, "pad_token_id": 256}
    torch.manual_seed(0)
    model = CLIPModel(CLIPConfig(text_config=text, vision_config=VISION, projection_dim=8)).eval()
    model.save_pretrained(folder)
    byte_tokenizer().save_pretrained(folder)
    return model


def dinov2(folder):
    from transformers import Dinov2Config, Dinov2Model

    sizes = Dinov2Config(hidden_size=16, num_hidden_layers=1, num_attention_heads=2, patch_size=14, image_size=56)
    lively(Dinov2Model(sizes), 0).save_pretrained(folder)
    return folder
