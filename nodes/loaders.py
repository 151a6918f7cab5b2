"""Loading and downloading models."""

from typing import Any

import comfy.model_management
import torch
from comfy.utils import ProgressBar
from comfy_api.latest import io

from ..fibo_model.checkpoint.download import SOURCES, download
from ..fibo_model.checkpoint.folder import DEMO, DEMO_FOLDER, DEMO_NOTE, model_folder
from ..fibo_model.checkpoint.variants import ASSUMED_NOTE
from ..fibo_model.sampling.placement import NO_BFLOAT16
from .common import schema, show_status, status
from .folders import choose, component_sources, download_folder, has_model, model_folders
from .native.clip import load_clip
from .native.model import load_model
from .native.vae import load_vae
from .native.weights import would_gain_from_float16

MODEL_TIP = "The transformer, for a sampler."
CLIP_TIP = "The SmolLM3 text encoder, for FIBO Text Encode."
VAE_TIP = "The Wan 2.2 VAE for still images, for VAE Decode and VAE Encode."


def _advice(model: Any, is_demo: bool) -> list[str]:
    defaults, device = model.model.defaults, model.load_device
    if is_demo:
        return [DEMO_NOTE]
    lines = [f"Sample with euler and simple, {defaults.steps} steps, CFG {defaults.cfg:g}."]
    if defaults.assumed:
        lines.append(ASSUMED_NOTE)
    if model.model.get_dtype_inference() == torch.float32 and would_gain_from_float16(device):
        lines.append(NO_BFLOAT16.format(flag="--fp16-unet"))
    return lines


class FiboLoader(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        tip = "A model folder in models/fibo. 'demo' is a small bundled model that is not FIBO."
        return schema(
            "FiboLoader",
            "FIBO Loader",
            "Loads a FIBO model folder as Bria publishes it, or the demo model.",
            menu="loaders",
            inputs=[io.Combo.Input("model", [*model_folders()], tooltip=tip)],
            outputs=[
                io.Model.Output(tooltip=MODEL_TIP),
                io.Clip.Output(tooltip=CLIP_TIP),
                io.Vae.Output(tooltip=VAE_TIP),
            ],
        )

    @classmethod
    def execute(cls, model: str) -> io.NodeOutput:
        folder = model_folder(choose(model_folders(), model))
        parts = load_model(folder / "transformer"), load_clip(folder / "text_encoder"), load_vae(folder / "vae")
        return io.NodeOutput(*parts, ui=status(*_advice(parts[0], is_demo=model == DEMO)))


def _file_input(name: str, kind: str, component: str) -> io.Combo.Input:
    forms = ".safetensors or .gguf" if component == "transformer" else ".safetensors"
    tip = f"A {forms} file in models/{kind}, or this part of a model folder. 'demo' is not FIBO."
    return io.Combo.Input(name, [*component_sources(kind, component)], tooltip=tip)


class FiboDiffusionModelLoader(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "FiboDiffusionModelLoader",
            "FIBO Diffusion Model Loader",
            "Loads FIBO's transformer alone.",
            menu="loaders",
            inputs=[_file_input("unet_name", "diffusion_models", "transformer")],
            outputs=[io.Model.Output(tooltip=MODEL_TIP)],
        )

    @classmethod
    def execute(cls, unet_name: str) -> io.NodeOutput:
        path = choose(component_sources("diffusion_models", "transformer"), unet_name)
        model = load_model(path)
        return io.NodeOutput(model, ui=status(*_advice(model, is_demo=path.parent == DEMO_FOLDER)))


class FiboTextEncoderLoader(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "FiboTextEncoderLoader",
            "FIBO Text Encoder Loader",
            "Loads FIBO's text encoder (SmolLM3) alone.",
            menu="loaders",
            inputs=[_file_input("clip_name", "text_encoders", "text_encoder")],
            outputs=[io.Clip.Output(tooltip=CLIP_TIP)],
        )

    @classmethod
    def execute(cls, clip_name: str) -> io.NodeOutput:
        return io.NodeOutput(load_clip(choose(component_sources("text_encoders", "text_encoder"), clip_name)))


class FiboVAELoader(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "FiboVAELoader",
            "FIBO VAE Loader",
            "Loads a Wan 2.2 VAE for still images. It gives the same images as Load VAE, faster and in less VRAM.",
            menu="loaders",
            inputs=[_file_input("vae_name", "vae", "vae")],
            outputs=[io.Vae.Output(tooltip=VAE_TIP)],
        )

    @classmethod
    def execute(cls, vae_name: str) -> io.NodeOutput:
        return io.NodeOutput(load_vae(choose(component_sources("vae", "vae"), vae_name)))


class FiboDownload(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        tip = "What to fetch from Hugging Face. Bria's models are about 25 GB each, gated, and non-commercial."
        return schema(
            "FiboDownload",
            "FIBO Download",
            "Downloads a model into models/fibo, when no other kind of node is in the run. Run it again to resume.",
            menu="loaders",
            inputs=[io.Combo.Input("model", [*SOURCES], tooltip=tip)],
            hidden=[io.Hidden.prompt],
            is_output_node=True,
        )

    @classmethod
    def fingerprint_inputs(cls, **_: Any) -> object:
        return float("nan")  # never cached: what it does depends on the rest of the graph and on the disk

    @classmethod
    def execute(cls, model: str) -> io.NodeOutput:
        # Left in a workflow, it must neither hold up each render nor fetch gigabytes for whoever opens a shared PNG.
        if any(node["class_type"] != "FiboDownload" for node in cls.hidden.prompt.values()):
            absent = f"{model} is not downloaded. Press Download in the bar at the bottom, or queue this node alone."
            return io.NodeOutput(ui=status(f"{model} is ready." if has_model(model) else absent))
        bar, shown = ProgressBar(1), ""

        def progress(done: int, total: int) -> None:
            nonlocal shown
            if total and (text := f"{model}: {done / 1e9:.2f} of {total / 1e9:.2f} GB") != shown:
                shown = text
                show_status(cls.hidden.unique_id, text)
                bar.update_absolute(done, total, None)
            comfy.model_management.throw_exception_if_processing_interrupted()

        download(model, download_folder(), progress)
        return io.NodeOutput(ui=status(f"{model} is ready. Press R to refresh the lists of models."))


NODES = [FiboLoader, FiboDiffusionModelLoader, FiboTextEncoderLoader, FiboVAELoader, FiboDownload]
