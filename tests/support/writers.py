"""Small random language models in the published layouts, and a scripted one."""

import json

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from fibo_model.caption.library import Entry
from fibo_model.expand.messages import PROMPTS
from support.captions import LIGHTHOUSE
from support.tiny import lively

EXAMPLE = json.loads(LIGHTHOUSE) | {"text_render": []}
VISION = ["<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>"]
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{% if m.content is string %}{{ m.content }}{% else %}"
    "{% for p in m.content %}{% if p.type == 'image' %}<|vision_start|><|image_pad|><|vision_end|>"
    "{% else %}{{ p.text }}{% endif %}{% endfor %}{% endif %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
SIZES = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}


def chat_tokenizer():
    from transformers import PreTrainedTokenizerFast

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    texts = [path.read_text(encoding="utf-8") for path in sorted(PROMPTS.iterdir())]
    trainer = trainers.BpeTrainer(
        vocab_size=1500, initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), show_progress=False
    )
    tokenizer.train_from_iterator([*texts, json.dumps(EXAMPLE, separators=(",", ":"))], trainer)
    tokenizer.add_special_tokens(["<|im_start|>", "<|im_end|>", *VISION])
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token="<|im_end|>", pad_token="<|im_end|>", chat_template=TEMPLATE
    )


def _terse(model, tokenizer):
    """Random, but with a liking for closing marks, so that a caption takes a second and not a minute."""
    lively(model, 5)
    closing = [i for token, i in tokenizer.get_vocab().items() if token.startswith(('"', "}", "]"))]
    model.get_input_embeddings().weight[:, 0] = 30
    model.get_output_embeddings().weight[:, 0] = 0
    model.get_output_embeddings().weight[closing, 0] = 0.25
    return model


def chat_model(folder, terse=True):
    from transformers import LlamaConfig, LlamaForCausalLM

    tokenizer = chat_tokenizer()
    config = LlamaConfig(**SIZES, vocab_size=len(tokenizer), max_position_embeddings=16384, bos_token_id=None)
    config.eos_token_id = tokenizer.eos_token_id
    model = LlamaForCausalLM(config)
    (_terse(model, tokenizer) if terse else lively(model, 5)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def qwen3_vl(folder):
    import transformers as t

    tokenizer = chat_tokenizer()
    start, end, image, video = tokenizer.convert_tokens_to_ids(VISION)
    rope = {"rope_type": "default", "mrope_section": [4, 2, 2], "mrope_interleaved": True, "rope_theta": 100.0}
    text = SIZES | {"num_key_value_heads": 1, "head_dim": 16, "vocab_size": len(tokenizer) + 6, "rope_scaling": rope}
    vision = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 32}
    config = t.Qwen3VLConfig(
        text_config=text, vision_config=vision | {"deepstack_visual_indexes": [0]}, image_token_id=image,
        video_token_id=video, vision_start_token_id=start, vision_end_token_id=end,
    )  # fmt: skip
    _terse(t.Qwen3VLForConditionalGeneration(config), tokenizer).save_pretrained(folder)
    images = t.Qwen2VLImageProcessor(patch_size=16, size={"shortest_edge": 65536, "longest_edge": 16777216})
    t.Qwen3VLProcessor(images, tokenizer, t.Qwen3VLVideoProcessor(), TEMPLATE).save_pretrained(folder)
    return folder


class Scripted:
    """Passes of a model that wants to write `text`, and counts how often it is run. Then it repeats a word."""

    device, rewinds = torch.device("cpu"), True

    def __init__(self, vocabulary, text):
        self.vocabulary, self.text, self.tokens, self.passes = vocabulary, text.encode(), [], 0

    def _logits(self, tokens):
        done, logits = self.vocabulary.decode_bytes(tokens), torch.zeros(self.vocabulary.vocab_size)
        rest = self.text[len(done) :] if self.text.startswith(done) else b""
        logits[self.vocabulary.tokenize_bytes(rest[:60] or b" the")[0]] = 50
        return logits

    def __call__(self, tokens, keep):
        self.tokens, self.passes = self.tokens + tokens, self.passes + 1
        return torch.stack([self._logits(self.tokens[: len(self.tokens) - back]) for back in range(keep)][::-1])

    def during_prefill(self, call):
        call()

    def rewind(self, count):
        del self.tokens[-count:]


def plain_generate(writer, model, prompt, request):
    """transformers' own greedy decoding, a token at a time, under the same grammar."""
    from fibo_model.expand.local.constraint import Constraint

    constraint, start = Constraint(writer.vocabulary, request, writer.dialect), prompt["input_ids"].shape[1]

    def mask(_ids, scores):
        return scores.masked_fill(~constraint.allowed(scores[0])[: scores.shape[1]].to(scores.device), -torch.inf)

    def finished(ids, _scores, **_):
        constraint.add(int(ids[0, -1]))
        return torch.tensor([constraint.done], device=ids.device)

    options = {"logits_processor": [mask], "stopping_criteria": [finished], "max_new_tokens": 8000}
    ids = model.generate(**prompt, attention_mask=torch.ones_like(prompt["input_ids"]), do_sample=False, **options)
    return writer.vocabulary.decode_str(ids[0, start:].tolist())


MARA = Entry("Mara", {"objects": [{
    "description": "A woman of thirty with copper curls. She has freckles.", "shape_and_color": "tall and slim",
    "clothing": "a green raincoat, with a “Zoë” pin", "gender": "female",
}]})  # fmt: skip
JUN = Entry("Jun", {"objects": [{"description": "A stocky man with a shaved head", "clothing": "a denim jacket"}]})
