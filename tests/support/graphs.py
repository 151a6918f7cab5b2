"""The usual text-to-image graph, to build on."""

import json

from fibo_model.caption import to_wire
from support.server import Graph
from support.tiny import CAPTION

WIRE = to_wire(CAPTION)
LORA_LOADERS = ["LoraLoader", "LoraLoaderBypass", "CreateHookLora"]


class TextToImage(Graph):
    def __init__(self, model="tiny", caption=CAPTION, files=None, **encoding):
        """`files` are the names for the three single-file loaders, in place of `model`."""
        if files:
            self.model = self.FiboDiffusionModelLoader(unet_name=files[0])[0]
            self.clip = self.FiboTextEncoderLoader(clip_name=files[1])[0]
            self.vae = self.FiboVAELoader(vae_name=files[2])[0]
        else:
            self.loader = self.FiboLoader(model=model)
            self.model, self.clip, self.vae = (self.loader[i] for i in range(3))
        self.caption = json.dumps(caption, indent=1)
        self.text = self.FiboTextEncode(clip=self.clip, caption=self.caption, **encoding)

    def draw(self, model=None, positive=None, negative=None, latent=None, **settings):
        conditions = positive or self.text[0], negative or self.text[1]
        return self.show(self.sampler(model or self.model, *conditions, latent or self.empty(), **settings), self.vae)

    def draw_with_lora(self, loader, name, strength=1, **settings):
        lora = {"lora_name": name, "strength_model": strength, "strength_clip": strength}
        if loader == "CreateHookLora":
            hooked = {"strength": 1, "set_cond_area": "default", "hooks": self.CreateHookLora(**lora)[0]}
            pair = self.PairConditioningSetProperties(positive_NEW=self.text[0], negative_NEW=self.text[1], **hooked)
            return self.draw(positive=pair[0], negative=pair[1], **settings)
        if loader == "SetClipHooks":
            hooks = self.CreateHookLora(**lora)[0]
            model = self.model
            clip = self.SetClipHooks(clip=self.clip, hooks=hooks, apply_to_conds=True, schedule_clip=False)[0]
        else:
            loaded = getattr(self, loader)(model=self.model, clip=self.clip, **lora)
            model, clip = loaded[0], loaded[1]
        text = self.FiboTextEncode(clip=clip, caption=self.caption)
        return self.draw(model, text[0], text[1], **settings)
