"""The transformer as a MODEL."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import comfy.conds
import comfy.latent_formats
import comfy.model_base
import comfy.model_management as management
import comfy.ops
import comfy.supported_models_base
import comfy.utils
import torch
from comfy.patcher_extension import WrapperExecutor, WrappersMP, get_all_wrappers
from torch import Tensor

from ...fibo_model.checkpoint.components import build, transformer_weights
from ...fibo_model.checkpoint.files import Tensors, whole_files
from ...fibo_model.checkpoint.lora import TRANSFORMER
from ...fibo_model.checkpoint.quantized import quantized_layers
from ...fibo_model.checkpoint.variants import Defaults, defaults_of_transformer
from ...fibo_model.errors import FiboError
from ...fibo_model.networks.memory import projected_text_bytes, sampling_bytes
from ...fibo_model.networks.transformer import Context, Transformer, TransformerConfig, context_for
from ...fibo_model.sampling.placement import require_finite
from . import gguf_files
from .guidance import NAG, NEGATIVE_TOKENS, around_prediction, refuse_unsupported
from .host import ComfyHost, weight_only
from .internals import set_fast_disk
from .modulation import TABLE
from .patcher import PREFIX, aliases, for_fibo
from .sampling import COMPILED, around_sampling
from .schedule import FiboSampling
from .sparse import SPARSE
from .weights import in_storage_dtype, is_dynamic, patcher_class, read, transformer_dtype

DTYPES = [torch.bfloat16, torch.float32]
MIXED = {"mixed_ops": True}  # core's setting for a file whose layers each state their format


class DiffusionModel(Transformer):
    """The network behind ComfyUI's calling convention, with the places where stock nodes hook in."""

    dtype: torch.dtype

    def forward(  # type: ignore[override]
        self, x: Tensor, sigma: Tensor, context: None, control: Any, transformer_options: dict[str, Any], **inputs: Any
    ) -> Tensor:
        wrappers = get_all_wrappers(WrappersMP.DIFFUSION_MODEL, transformer_options)
        executor = WrapperExecutor.new_class_executor(self._forward, self, wrappers)
        # A copy, because EasyCache adds to its input in place, and in float32 that is still the sampler's latent.
        return executor.execute(x.clone(), sigma, context, transformer_options, **inputs)

    def _forward(self, x: Tensor, _sigma: Tensor, _context: None, options: dict[str, Any], **inputs: Any) -> Tensor:
        context = inputs["layout"]._replace(options=options, compiled=options.get(COMPILED))
        denoise: Callable[..., Tensor] = self.denoise
        if SPARSE in options and NEGATIVE_TOKENS not in options:
            # Skip-layer guidance makes a second pass with the same caption, and other blocks.
            caption = *options["uuids"], *options.get("patches_replace", {}).get("dit", {})
            denoise = partial(options[SPARSE].denoise, self, caption, float(options["sigmas"][0]))
        return denoise(x[:, :, 0], inputs["texts"], inputs["modulations"], context, inputs["references"]).unsqueeze(2)

    def run_block(
        self, index: int, text: Tensor, image: Tensor, modulation: Tensor, context: Context
    ) -> tuple[Tensor, Tensor]:
        run, dual, length = partial(super().run_block, index), self.config.dual_blocks, text.shape[1]
        name = ("double_block", index) if index < dual else ("single_block", index - dual)
        patch = context.options.get("patches_replace", {}).get("dit", {}).get(name)
        if patch is None:
            return run(text, image, modulation, context)

        # Patches expect Flux's streams: text at full width, and in front of the image in single blocks.
        def pack(text: Tensor, image: Tensor) -> dict[str, Tensor]:
            return {"txt": text, "img": image} if index < dual else {"img": torch.cat([text, image], 1)}

        def unpack(streams: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
            image = streams["img"]
            return (streams["txt"], image) if index < dual else (image[:, :length], image[:, length:])

        def original(streams: dict[str, Tensor]) -> dict[str, Tensor]:
            text, image = run(*unpack(streams), modulation, context)
            return pack(torch.cat([text, torch.zeros_like(text)], -1), image)

        arguments = pack(text, image) | {"vec": modulation, "pe": context.rope, "transformer_options": context.options}
        text, image = unpack(patch(arguments, {"original_block": original}))
        return text[..., : self.config.dim // 2], image


class CaptionTensors(comfy.conds.CONDConstant):
    """One caption's tensors. They run apart from other captions, so nothing is padded, masked or copied."""

    def process_cond(self, batch_size: int, **_: Any) -> "CaptionTensors":
        return type(self)([t if len(t) == 1 else comfy.utils.repeat_to_batch_size(t, batch_size) for t in self.cond])

    def can_concat(self, other: Any) -> bool:
        return False

    def size(self) -> list[int]:
        return list(self.cond[0].shape[:2])


class References(CaptionTensors):
    def size(self) -> list[int]:
        return [1, sum(math.prod(latent.shape[2:]) for latent in self.cond)]


class ModelConfig(comfy.supported_models_base.BASE):
    latent_format = comfy.latent_formats.Wan22
    supported_inference_dtypes = DTYPES
    unet_extra_config: dict[str, Any] = {}  # noqa: RUF012


class Fibo(comfy.model_base.QwenImage):
    """A QwenImage only for the sake of that class's LoRA key names."""

    component = TRANSFORMER

    def __init__(self, settings: ModelConfig, network: Callable[..., DiffusionModel], defaults: Defaults) -> None:
        device = torch.device("cpu")
        comfy.model_base.BaseModel.__init__(self, settings, comfy.model_base.ModelType.FLUX, device, network)
        self.model_sampling, self.defaults = FiboSampling(defaults.scheduler), defaults
        self.config: TransformerConfig = self.diffusion_model.config
        per_run = sum(map(management.module_size, self.per_run_layers().values()))
        self.resident_bytes = management.module_size(self) - per_run

    def per_run_layers(self) -> dict[str, Any]:
        return {PREFIX + name: layer for name, layer in self.diffusion_model.per_run_layers().items()}

    def get_dynamic_vram__units(self) -> tuple[list[Any], list[Any]]:
        """Dynamic VRAM keeps the second list only while there is room to spare."""
        return [], [*self.per_run_layers().values()]

    def state_dict(self, *args: Any, **kwargs: Any) -> Tensors:
        tensors, nothing = super().state_dict(*args, **kwargs), torch.empty(0)
        weights = [name for name in tensors if name.startswith(PREFIX) and name.endswith(".weight")]
        return tensors | {alias: nothing for name in weights for alias in aliases(name)}

    def extra_conds(self, **kwargs: Any) -> dict[str, Any]:
        """Called once a run for each conditioning, with the weights loaded and patched."""
        packed, width = kwargs["cross_attn"], self.config.text_dim
        if packed.shape[-1] % width or packed.shape[-1] < 3 * width:
            raise FiboError("This conditioning is not from FIBO's text encoder. Encode it with a FIBO loader's.")
        states = packed.to(kwargs["device"], self.get_dtype_inference()).unflatten(-1, (-1, width))
        latents = [self._reference(latent).to(states) for latent in kwargs.get("reference_latents") or ()]
        references = {"references": References(latents)} if latents else {}
        if self.current_patcher and self.current_patcher.hook_patches:  # hooks change the weights as the run goes
            return references | {"states": CaptionTensors([states])}
        return references | {"texts": CaptionTensors(self.diffusion_model.project_text(states))}

    def _reference(self, latent: Tensor) -> Tensor:
        if latent.ndim != 5 or latent.shape[1:3] != (self.config.channels, 1):
            raise FiboError("A reference latent is not from FIBO's VAE. Use FIBO Edit Encode.")
        return self.process_latent_in(latent)[:, :, 0]

    def extra_conds_shapes(self, **kwargs: Any) -> dict[str, list[int]]:
        tokens = sum(math.prod(latent.shape[2:]) for latent in kwargs.get("reference_latents") or ())
        return {"texts": list(kwargs["cross_attn"].shape[:2]), "references": [1, tokens]}

    def memory_required(self, input_shape: Any, cond_shapes: dict[str, Any] | None = None) -> int:
        lengths, references = (
            [0, *(s[1] for s in (cond_shapes or {}).get(key, ()))] for key in ("texts", "references")
        )
        tokens = input_shape[0] * (math.prod(input_shape[2:]) + max(lengths) + max(references))
        dtype = self.get_dtype_inference()
        return sampling_bytes(self.config, tokens, dtype) + 2 * projected_text_bytes(self.config, sum(lengths), dtype)

    def _texts(self, inputs: dict[str, Any]) -> list[Tensor]:
        return self.diffusion_model.project_text(inputs["states"][0]) if "states" in inputs else inputs["texts"]

    def apply_model(
        self, x: Tensor, t: Tensor, *_: Any, control: Any = None, transformer_options: Any = None, **inputs: Any
    ) -> Tensor:
        """Looks up what is the same from step to step."""
        network, dtype, options = self.diffusion_model, self.get_dtype_inference(), transformer_options or {}
        refuse_unsupported(options, control)
        texts = self._texts(inputs)
        if NAG in options and options["uuids"][0] in options[NAG].positives:
            negatives = self._texts(options[NAG].negative)
            options = options | {NEGATIVE_TOKENS: (negatives[0].shape[1], texts[0].shape[1])}
            texts = [torch.cat([part.expand(len(x), -1, -1) for part in pair], 1) for pair in zip(negatives, texts)]
        if "states" in inputs or torch.is_grad_enabled() or TABLE not in options or t.min() != t.max():
            modulations = network.modulate(t, dtype)
        else:
            modulations = options[TABLE].at(network, t[0], options["sample_sigmas"], dtype)
        references = inputs.get("references", [])
        layout = context_for(self.config, texts[0].shape[1], x, references)
        prepared = {"texts": texts, "modulations": modulations, "layout": layout, "references": references}
        denoised = super().apply_model(x, t, transformer_options=options, **prepared)
        if dtype == torch.float16:
            require_finite(denoised, dtype, remedy="Start ComfyUI without --fp16-unet and --force-fp16")
        return denoised


def load_model(path: Path, disable_dynamic: bool = False) -> Any:
    """`path` is a single file or a transformer's folder."""
    is_gguf, device = path.suffix.lower() == gguf_files.SUFFIX, management.get_torch_device()
    dynamic = is_dynamic(device, disable_dynamic) and not is_gguf
    stored = gguf_files.read_gguf(path) if is_gguf else read(path, dynamic)
    config, tensors = transformer_weights(stored)
    wanted = management.unet_dtype(device, comfy.utils.calculate_parameters(tensors), DTYPES)
    compute = transformer_dtype(device, wanted)
    dtype, tensors = in_storage_dtype(tensors, compute if wanted == torch.float16 else wanted)
    settings = ModelConfig({})
    settings.set_inference_dtype(dtype, None if dtype == compute else compute)
    quantized = gguf_files.gguf_pack("ops").GGMLOps if is_gguf else None
    if quantized_layers(tensors) and not is_gguf:
        mixed = SimpleNamespace(quant_config=MIXED)
        quantized = weight_only(comfy.ops.pick_operations(dtype, compute, device, model_config=mixed))

    def network(operations: Any, **_: Any) -> DiffusionModel:
        built = build(DiffusionModel, config, tensors, ComfyHost(operations, dtype, device, quantized))
        built.dtype = dtype
        return built

    model = Fibo(settings, network, defaults_of_transformer(path, stored.config))
    kind = gguf_files.gguf_pack("nodes").GGUFModelPatcher if is_gguf else patcher_class(dynamic)
    patcher = kind(model, load_device=device, offload_device=management.unet_offload_device())
    set_fast_disk(patcher, [path] if is_gguf else whole_files(path))
    patcher.cached_patcher_init = (load_model, (path,))
    patcher.add_wrapper_with_key(WrappersMP.OUTER_SAMPLE, "fibo", around_sampling)
    patcher.add_wrapper_with_key(WrappersMP.PREDICT_NOISE, "fibo", around_prediction)
    return for_fibo(patcher)
