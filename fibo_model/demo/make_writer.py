"""The demo writer: a tiny LLaVA, trained by `fibo train-writer`'s recipe on the demo's scenes."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from random import Random
from typing import Any

import torch
import transformers
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers
from tqdm import trange

from ..caption import to_wire
from ..data.pictures import Picture
from ..expand.messages import DIALECTS, turns
from ..training.dataset import Dataset
from ..training.examples import Example
from ..training.loop import Monitor
from ..training.writers.config import WriterConfig
from ..training.writers.lessons import answer_text, lesson_of
from ..training.writers.recipe import MESSAGES, Student, train_writer
from .requests import SceneTeacher, in_reading_order
from .scenes import draw, random_scene
from .wording import describe

SIDE, PATCH, WIDTH = 60, 20, 128  # a patch for each ninth of the frame
SCENES = 16_000
END, IMAGE, ANSWER = "<|end|>", "<image>", "<|answer|>"
TEMPLATE = (
    "{% for message in messages %}{% for part in message.content %}"
    f"{{{{ '{IMAGE}' if part.type == 'image' else part.text }}}}"
    f"{{% endfor %}}{{% endfor %}}{ANSWER}"
)
# The fields that are the same in every scene, the JSON between two values, or a word: each can be one token.
PIECES = (
    r'"\},"aesthetics":.*"depth_of_field":"|","focus":.*"minimal"\}|\{"\w+":"'
    r'|(?: wall| light| background\.)?"[\]}]*,(?:\{?"\w+":\[?\{?)+"(?:from the )?| ?[\w-]+| ?[^\w\s]|\s'
)
COMMON = {
    "full": True,
    "optimizer": "muon",
    "schedule": "linear",
    "weight_decay": 0.02,
    "gradient_checkpointing": False,
}
# The paper starts from a model that can already see and write. Here that one is trained first, on everything at once.
BASE = COMMON | {
    "tasks": "generate inspire refine refine refine refine",
    "parts": "together",
    "seeds": 1,
    "steps": 6000,
    "batch_size": 10,
    "accumulation": 3,
    "learning_rate": 3e-3,
}
PARTS = COMMON | {"seed": 3, "seeds": 2, "steps": 120, "batch_size": 16, "accumulation": 2, "learning_rate": 3e-4}
DRILL = BASE | {
    "tasks": "generate inspire" + " refine" * 8,
    "seed": 1,
    "steps": 4000,
    "learning_rate": 1.5e-3,
    "plan_weight": 20,
}
# Each with its teacher's shares of look-alikes. The first round learns which thing a colour means, the second a shape.
STAGES = {
    "base": (BASE, (0.4, 0)),
    "first-merge": (PARTS, (0.4, 0)),
    "drilled": (DRILL, (0.08, 0.5)),
    "merged": (PARTS | {"plan_weight": 5}, (0.2, 0)),
}


def scene_dataset(count: int) -> Dataset:
    rng, examples = Random("writer's scenes"), []
    for index in trange(count, desc="scenes", mininterval=10):
        scene = in_reading_order(random_scene(rng))
        picture = Picture.of(draw(scene).resize((SIDE, SIDE)))
        examples.append(Example(str(index), picture, to_wire(describe(scene))))
    return Dataset(examples)


def _tokenizer(dataset: Dataset) -> transformers.PreTrainedTokenizerBase:
    rng, texts = Random(0), []
    for example in dataset.examples[:4000]:
        for task in ("generate", "refine"):
            lesson = lesson_of(example, task, SceneTeacher(), rng)
            texts += [turns(lesson.request(), DIALECTS[MESSAGES])[0][1], answer_text(lesson.answer, lesson.caption)]
    tokenizer, bytes_ = Tokenizer(models.BPE()), pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(PIECES), "isolated"), bytes_])
    tokenizer.decoder = decoders.ByteLevel()
    settings: Any = {"vocab_size": 1024, "special_tokens": [END, IMAGE, ANSWER], "initial_alphabet": bytes_.alphabet()}
    tokenizer.train_from_iterator(texts, trainers.BpeTrainer(**settings, min_frequency=3, show_progress=False))
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token=END, pad_token=END)


def write_untrained(folder: Path, dataset: Dataset) -> None:
    tokenizer = _tokenizer(dataset)
    sizes: Any = {"hidden_size": WIDTH, "num_attention_heads": 4}
    vision = transformers.SiglipVisionConfig(
        **sizes,
        intermediate_size=4 * WIDTH,
        num_hidden_layers=2,
        image_size=SIDE,
        patch_size=PATCH,
        vision_use_head=False,
    )
    text = transformers.LlamaConfig(
        **sizes, intermediate_size=2 * WIDTH, num_hidden_layers=4, vocab_size=len(tokenizer), initializer_range=0.05,
        max_position_embeddings=16384, bos_token_id=None, eos_token_id=0,
    )  # fmt: skip
    whole: Any = {"vision_feature_select_strategy": "full"}
    config = transformers.LlavaConfig(
        vision_config=vision,
        text_config=text,
        image_token_index=1,
        vision_feature_layer=-1,
        image_seq_length=9,
        **whole,
    )
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        transformers.LlavaForConditionalGeneration(config).save_pretrained(folder)
    images = transformers.SiglipImageProcessor(size={"height": SIDE, "width": SIDE})
    transformers.LlavaProcessor(images, tokenizer, patch_size=PATCH, chat_template=TEMPLATE, **whole).save_pretrained(
        folder
    )


def trained(
    start: Path, dataset: Dataset, stage: str, out: Path, monitor: Monitor | None = None, **changes: Any
) -> Path:
    student, (settings, shares) = Student(start, "demo", torch.device("cpu"), torch.float32), STAGES[stage]
    return train_writer(student, dataset, WriterConfig.of(settings | changes), out, monitor, SceneTeacher(*shares))


def make_writer(folder: Path, new_monitor: Callable[[], AbstractContextManager[Monitor]]) -> Path:
    """Returns the finished writer's folder."""
    dataset, model = scene_dataset(SCENES), folder / "untrained-writer"
    if not model.exists():
        write_untrained(model, dataset)
    for stage in STAGES:
        with new_monitor() as monitor:
            model = trained(model, dataset, stage, folder / stage, monitor)
    return model
