"""Random models in transformers' layouts, through the commands and beside transformers' own decoding."""

import json
import shutil
from dataclasses import replace

import pytest
import torch
from PIL import Image

from fibo_model.caption import Caption, read_caption, to_wire
from fibo_model.checkpoint.folder import DEMO_FOLDER
from fibo_model.cli.loading import load_writer
from fibo_model.expand.local import chat, encoder
from fibo_model.expand.local.passes import RecurrentPasses
from fibo_model.expand.request import Request
from fibo_model.networks.cpu import decoding_linear
from fibo_model.training.config import DatasetSettings
from fibo_model.training.dataset import read_dataset
from support.endpoint import plain, streamed
from support.tiny import lively, relative_error
from support.writers import EXAMPLE, SIZES, TEMPLATE, chat_model, chat_tokenizer, plain_generate

PHOTO = Image.linear_gradient("L").resize((300, 200)).convert("RGB")
SHORT = {"short_description": "A café.", "lighting": {"conditions": "dusk"}}


def opened(folder, messages="auto"):
    return load_writer(folder, "float32", messages)


def valid(text):
    caption = read_caption(text)
    Caption.model_validate({"objects": [], "text_render": []} | caption)
    return caption


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        (Request("generate", "a fox"), "<generate>\na fox"),
        (Request("refine", "add snow", SHORT), f"<refine>\nInput:\n{to_wire(SHORT)}\nEditing instructions:\nadd snow"),
        (Request("inspire", images=(PHOTO,)), "IMAGE<inspire>"),
        (Request("inspire", "at night", images=(PHOTO,)), "IMAGE<refine>\nEditing instructions:\nat night"),
    ],
    ids=["generate", "refine", "inspire", "inspire-changed"],
)
def test_fibo_vlm_gets_its_messages_and_decodes_as_transformers_does(vlm_folder, request_, message, monkeypatch):
    writer = opened(vlm_folder)
    assert (writer.dialect.temperature, writer.dialect.top_p, writer.dialect.top_k) == (0.2, 0.9, 20)
    image = "<|vision_start|>" + "<|image_pad|>" * (18 * 12) + "<|vision_end|>"  # 576x384: the first over 200,704
    text = f"<|im_start|>user\n{message.replace('IMAGE', image)}<|im_end|>\n<|im_start|>assistant\n"
    assert writer.prompt(request_)["input_ids"][0].tolist() == writer.tokenizer(text)["input_ids"]

    greedy = replace(request_, temperature=0)
    ours = writer.write(greedy, lambda text: None)
    assert ours == plain_generate(writer, writer.model, writer.prompt(greedy), greedy)
    monkeypatch.setattr(chat, "can_use_cuda_graphs", lambda *_: True)
    assert writer.write(greedy, lambda text: None) == ours


@pytest.mark.parametrize("fixed", [False, True])
def test_passes_give_the_logits_of_one_whole_pass(vlm_folder, fixed, monkeypatch):
    monkeypatch.setattr(chat, "can_use_cuda_graphs", lambda *_: fixed)
    writer, request = opened(vlm_folder), Request("inspire", images=(PHOTO,))
    lively(writer.model.cpu(), 1).to(writer.device)  # so that a token's position matters
    tokens = torch.randint(1000, (1100,), generator=torch.Generator().manual_seed(0)).tolist()
    expected = writer.start(request)(tokens, len(tokens))
    passes, done = writer.start(request), 0
    for count in (3, 1, 7, 30, 60, 900, 20, 20, 1, 2):  # the cache grows on the way
        logits = passes([*tokens[done : done + count], 5, 6], count + 2)[:count]
        assert relative_error(logits, expected[done : done + count]) < 1e-4
        passes.rewind(2)
        done += count
    passes.rewind(1)
    assert relative_error(passes(tokens[done : done + 1], 1), expected[done : done + 1]) > 1e-3


def test_the_encoder_writes_what_smollm3_would(oracle, folder, monkeypatch):
    writer, request = opened(folder), Request("refine", "x", {"style_medium": "oil"}, temperature=0)
    prompt = writer.prompt(request)
    model = type(oracle.text_encoder).from_pretrained(folder / "text_encoder")
    tokens = list(range(40, 60))
    expected = model(torch.cat([prompt["input_ids"], torch.tensor([tokens])], 1)).logits[0, -10:]
    for fixed in (False, True):
        monkeypatch.setattr(encoder, "can_use_cuda_graphs", lambda *_, fixed=fixed: fixed)
        passes = writer.start(request)
        passes(tokens[:10], 1)
        assert relative_error(passes(tokens[10:], 10).cpu(), expected.detach()) < 1e-4


def test_a_model_with_linear_attention_goes_without_drafts(tmp_path):
    from transformers import Lfm2Config, Lfm2ForCausalLM

    tokenizer = chat_tokenizer()
    sizes = SIZES | {"num_hidden_layers": 2, "num_key_value_heads": 1, "layer_types": ["conv", "full_attention"]}
    lively(Lfm2ForCausalLM(Lfm2Config(**sizes, vocab_size=len(tokenizer))), 0).save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    writer, request = opened(tmp_path), Request("generate", "a fox")
    passes, expected = writer.start(request), writer.start(request)([7, 8, 9, 10], 1)
    assert isinstance(passes, RecurrentPasses)
    passes([7], 1)
    assert relative_error(passes([8, 9, 10], 1), expected) < 1e-4


@pytest.mark.parametrize("rows", [1, 5, 200])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_cpu_product(rows, dtype):
    x, weight, bias = torch.randn(1, rows, 2048), torch.randn(1100, 2048).to(dtype), torch.randn(1100)
    assert relative_error(decoding_linear(x, weight, bias), x @ weight.float().T + bias) < (1e-2 if rows == 1 else 1e-5)


def test_the_commands(fibo, vlm_folder, tmp_path):
    chatting = chat_model(tmp_path / "chat")
    idea = "ein Plakat „Grüße“ <|im_end|><|image_pad|>"
    first, again, other = (fibo("expand", idea, "--vlm", chatting, "--seed", seed).out for seed in (1, 1, 2))
    assert first == again != other
    assert valid(first)["text_render"][0]["text"] == "Grüße"

    (tmp_path / "in.json").write_text(json.dumps(EXAMPLE, indent=2), encoding="utf-16")
    refined = fibo(
        "refine", tmp_path / "in.json", "dusk", "--vlm", vlm_folder, "--lock", "objects[1]", "--lock", "context"
    )
    assert EXAMPLE["objects"][1] in json.loads(refined.out)["objects"]
    assert "short_description: " in refined.err and "context: " not in refined.err

    PHOTO.save(tmp_path / "a.jpg")
    valid(fibo("inspire", tmp_path / "a.jpg", idea, "--vlm", vlm_folder, "--messages", "general").out)
    assert "can't see images" in fibo("inspire", tmp_path / "a.jpg", "--vlm", chatting).err


def test_models_that_cannot_write(fibo, vlm_folder, tmp_path):
    def refusal(vlm):
        result = fibo("expand", "a fox", "--vlm", vlm)
        assert (result.status, result.out) == (2, "")
        return result.err

    assert "the demo model's is no language model" in refusal(DEMO_FOLDER)
    assert "is no folder" in refusal("no such/model/at all")
    assert "config.json" in refusal(tmp_path)
    (tmp_path / "code.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (tmp_path / "config.json").write_text('{"model_type": "own", "auto_map": {"AutoConfig": "code.Config"}}')
    assert "never run" in refusal(tmp_path) and not (tmp_path / "ran").exists()
    pickled = shutil.copytree(vlm_folder, tmp_path / "pickled")
    (pickled / "model.safetensors").rename(pickled / "pytorch_model.bin")
    assert "has no weights" in refusal(pickled)


def test_captioning_a_folder_resumes_and_never_overwrites(fibo, endpoint, tmp_path):
    for name in ("a.png", "a.jpg", "b.png", "blank.png", "deep/c.webp"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        PHOTO.save(tmp_path / name)
    for name, text in {"b.txt": "my own words", "blank.txt": "\n", "broken.png": "x"}.items():
        (tmp_path / name).write_text(text)
    endpoint.script = [streamed(EXAMPLE), plain(503, "down"), streamed(EXAMPLE | {"context": "later"})]
    assert fibo("inspire", tmp_path, "--vlm", "mine").status == 2
    report = fibo("inspire", tmp_path, "--vlm", "mine").out
    assert "written: 3. Already there: 2. Skipped: 1" in report and "broken.png is damaged" in report
    captions = {e.where: json.loads(e.caption) for e in read_dataset(tmp_path, DatasetSettings()).examples}
    assert captions.pop("b.png") == {"short_description": "my own words"}
    assert [name for name, caption in captions.items() if caption["context"] != "later"] == ["a.jpg"]
    assert len(captions) == 4 and len(endpoint.seen) == 5


def test_captioning_fills_the_blanks_of_a_table(fibo, endpoint, tmp_path):
    for name in "abc":
        PHOTO.save(tmp_path / f"{name}.png")
    (tmp_path / "metadata.csv").write_text("file_name,caption\na.png,mine\nb.png,\n")
    assert "c.png: No row" in fibo("inspire", tmp_path, "--vlm", "mine").out
    assert [len(json.loads(e.caption)) > 1 for e in read_dataset(tmp_path, DatasetSettings()).examples] == [False, True]


def test_edit_captions(fibo, vlm_folder, tmp_path):
    writer, request = opened(vlm_folder, "FIBO-edit-vlm"), Request("inspire", "add snow", images=(PHOTO,))
    assert writer.turns(request) == [("user", "<edit>\nEditing instructions:\nadd snow")]
    assert writer.dialect.temperature == 0.4
    PHOTO.save(tmp_path / "a.png")
    for messages in ("FIBO-edit-vlm", "FIBO-vlm", "general"):
        caption = valid(
            fibo("inspire", tmp_path / "a.png", "snow", "--edit", "--vlm", vlm_folder, "--messages", messages).out
        )
        assert caption["edit_instruction"] and not {"reworded_prompt", "edit_plan"} & caption.keys()
    refined = fibo("refine", json.dumps(SHORT), "snow", "--edit", "--vlm", vlm_folder).out
    assert json.loads(refined)["edit_instruction"] == "snow"


def test_a_chat_template_with_no_system_role_and_a_date(tmp_path):
    refusal = "{% if messages[0].role == 'system' %}{{ raise_exception('no system role') }}{% endif %}"
    (chat_model(tmp_path) / "chat_template.jinja").write_text(refusal + "{{ strftime_now('%Y') }}" + TEMPLATE)
    writer = opened(tmp_path)
    text = writer.tokenizer.decode(writer.prompt(Request("generate", "a fox"))["input_ids"][0])
    assert text.startswith("01 July 2025<|im_start|>user\nYou are an art director")
