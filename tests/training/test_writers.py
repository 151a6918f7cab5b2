"""Training the model that writes captions."""

import json
from pathlib import Path
from random import Random

import pytest
import torch
from peft import PeftModel
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

from fibo_model.caption import read_caption, tidy, to_wire
from fibo_model.caption.changes import diff
from fibo_model.cli.writing import open_writer
from fibo_model.demo.scenes import draw
from fibo_model.demo.wording import describe
from fibo_model.expand.local.trained import adapted
from fibo_model.expand.messages import DIALECTS
from fibo_model.expand.request import Request
from fibo_model.training.config import DatasetSettings
from fibo_model.training.dataset import read_dataset
from fibo_model.training.loop import Cancelled, Monitor
from fibo_model.training.writers.config import WriterConfig
from fibo_model.training.writers.lessons import Lesson, Tokens, answer_losses
from fibo_model.training.writers.recipe import Student, train_writer
from fibo_model.training.writers.run import Classroom
from fibo_model.training.writers.teachers import Teacher
from support.captions import LIGHTHOUSE, POSTER
from support.data import scenes, write_dataset
from support.endpoint import streamed
from support.writers import chat_model

QUICK = {"steps": 2, "rank": 2, "accumulation": 2, "learning_rate": 0.01}


@pytest.fixture
def data(tmp_path):
    return write_dataset(tmp_path / "data", [(describe(each), draw(each).resize((64, 64))) for each in scenes(3, 1)])


@pytest.fixture(scope="module")
def chat(tmp_path_factory):
    return chat_model(tmp_path_factory.mktemp("models") / "chat")


@pytest.fixture
def trained(fibo, data, tmp_path):
    def run(model, *more, status=0, **settings):
        (config := tmp_path / "writer.toml").write_text(
            "\n".join(f"{k} = {json.dumps(v)}" for k, v in (QUICK | settings).items())
        )
        result = fibo(
            "train-writer", "--model", model, "--data", data, "--out", tmp_path / "out", "--config", config, *more
        )
        assert result.status == status, result.err
        return result.err if status else Path(result.out.strip())

    return run


@pytest.mark.parametrize("kind", ["chat", "vision"])
def test_the_loss_is_transformers_own_on_the_answer_alone(chat, vlm_folder, data, kind):
    (writer := open_writer(str(chat if kind == "chat" else vlm_folder))).dialect = DIALECTS["FIBO-vlm"]
    picture = read_dataset(data, DatasetSettings()).examples[0].picture if kind == "vision" else None
    task = "inspire" if picture else "generate"
    lessons = [Lesson(task, {"context": "ab" * n}, "x" * (9 - n), picture=picture) for n in (1, 7)]
    batch = [*map(Classroom(writer, [], Teacher()).tokens, lessons)]
    for loss, each in zip(answer_losses(writer, batch), batch):
        answer, prompt = torch.tensor([each.answer]), each.prompt["input_ids"]
        kinds = {name: torch.cat([x, 0 * answer], 1) for name, x in each.prompt.items() if "type_ids" in name}
        whole = {"input_ids": torch.cat([prompt, answer], 1), "labels": torch.cat([0 * prompt - 100, answer], 1)}
        assert loss.item() == pytest.approx(writer.model(**each.prompt | kinds | whole).loss.item(), rel=1e-4)
    assert writer.tokenizer.decode(batch[0].answer) == '{"context":"ab"}<|im_end|>'


def test_plan_weight_counts_a_refines_plan_and_nothing_else(chat):
    (writer := open_writer(str(chat))).dialect = DIALECTS["trained"]
    lessons = (
        Lesson("refine", {"context": "b"}, "change it", {"context": "a"}),
        Lesson("generate", {"context": "b"}, "b"),
    )
    batch = refining, _ = [*map(Classroom(writer, [], Teacher()).tokens, lessons)]
    plan = refining.answer[: refining.planning]
    assert writer.tokenizer.decode(plan) == '{"edit_plan":"context'
    plans_sum = answer_losses(writer, [Tokens(refining.prompt, plan)]).item() * len(plan)
    added = answer_losses(writer, batch, 3) - answer_losses(writer, batch)
    assert added.tolist() == pytest.approx([2 * plans_sum / len(refining.answer), 0], abs=1e-4)


def test_a_merged_lora_is_the_mean_of_its_parts_loads_in_peft_and_names_its_messages(trained, chat, tmp_path):
    result = trained(chat)
    assert trained(chat) == result and trained(chat, seeds=1).name == "writer-2"
    parts, merged = [load_file(each) for each in tmp_path.glob("out/parts/*.safetensors")], open_writer(str(result))
    assert len(parts) == 2 and merged.dialect == DIALECTS["trained"] != open_writer(str(chat)).dialect
    for name, (down, up) in merged.lora.items():
        torch.testing.assert_close(up @ down, sum(each[f"{name}.up"] @ each[f"{name}.down"] for each in parts) / 2)
    ids, theirs = torch.arange(9)[None], PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(chat), result)
    with adapted(merged.model, merged.lora):
        torch.testing.assert_close(merged.logits(9, input_ids=ids), theirs(ids).logits)
    assert not torch.allclose(merged.logits(9, input_ids=ids), theirs(ids).logits)


def test_image_and_text_tasks_are_trained_apart_from_one_start(trained, vlm_folder, tmp_path):
    result = open_writer(str(trained(vlm_folder, full=True, seeds=1)))
    text, image = (
        load_file(tmp_path / f"out/parts/{name}-seed-0.safetensors") for name in ("generate-refine", "inspire")
    )
    start = dict(open_writer(str(vlm_folder)).model.named_parameters())
    for name, weight in result.model.named_parameters():
        torch.testing.assert_close(weight, (text[name] + image[name]) / 2)
    seeing = next(name for name in start if "patch_embed" in name)
    assert torch.equal(text[seeing], start[seeing]) and not torch.equal(image[seeing], start[seeing])
    assert max((image[name] - start[name]).abs().max() for name in start) < 0.0155  # its own two steps
    assert read_caption(result.write(Request("inspire", images=(draw(scenes(1, 0)[0]),)), lambda _: None))


def test_resuming_equals_not_stopping(chat, data, tmp_path):
    class Stop(Monitor):
        steps = 0

        def stepped(self, *_):
            self.steps += 1

        def cancelled(self):
            return self.steps == 3

    given = Student(chat, "chat", torch.device("cpu"), torch.float32), read_dataset(data, DatasetSettings())
    with pytest.raises(Cancelled):
        train_writer(*given, config := WriterConfig(**QUICK, full=True), tmp_path / "a", Stop())
    results = train_writer(*given, config, tmp_path / "a", rest := Stop()), train_writer(*given, config, tmp_path / "b")
    torch.testing.assert_close(*(load_file(each / "model.safetensors") for each in results), rtol=0, atol=0)
    assert rest.steps == 1


def test_a_teacher_is_asked_once(trained, chat, endpoint, monkeypatch):
    lessons, tokens = [], Classroom.tokens
    monkeypatch.setattr(Classroom, "tokens", lambda self, lesson: lessons.append(lesson) or tokens(self, lesson))
    night = streamed(describe(scenes(1, 0)[0]) | {"context": "night"})
    endpoint.script = [streamed({"idea": "some shapes", "instruction": "make it night"}), night] * 3
    trained(chat, "--teacher", "mine", steps=4, seeds=1), trained(chat, "--teacher", "mine", seed=5, seeds=1)
    taught = {(each.task, each.text, each.answer["context"]) for each in lessons}
    assert {("generate", "some shapes", "A demo scene"), ("refine", "make it night", "night")} <= taught
    assert len(endpoint.seen) == 6


def test_the_rules_make_one_change_and_say_it():
    captions, teacher = [tidy(read_caption(text)) for text in (LIGHTHOUSE, POSTER)], Teacher()
    teacher.prepare([*map(to_wire, captions)], Path(), print)
    for seed in range(60):
        before, instruction, after = teacher.edit(caption := captions[seed % 2], Random(seed))
        [change] = [each for each in diff(before, after) if each.path != ("short_description",)]
        assert after == caption and (not isinstance(change.after, str) or change.after[1:5] in instruction)
    assert Request("generate", teacher.idea(captions[1], Random(0))[0]).quotes == [
        t["text"] for t in captions[1]["text_render"]
    ]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tasks": ["inspire"]}, "can't see images"),
        ({"tasks": "draw"}, "It takes generate"),
        ({"size": 64}, "no setting"),
    ],
)
def test_mistakes(trained, chat, settings, message):
    assert message in trained(chat, status=2, **settings)


def test_fibos_encoder_takes_a_lora_and_nothing_more(trained, folder):
    assert "only a LoRA" in trained(folder, status=2, full=True)
    writer = open_writer(str(trained(folder, seeds=1, steps=1, accumulation=1)))
    assert all(up.any() for _, up in writer.lora.values()) and writer.dialect.uses_tags
