"""What a character's dataset can say: masks, repeats, exclusions, the subject, and near-duplicates."""

import json

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageEnhance

from fibo_model.caption import read_caption, to_wire
from fibo_model.caption.limits import leaves
from fibo_model.demo.scenes import draw
from fibo_model.errors import FiboError
from fibo_model.training.batches import Batch, sample_at
from fibo_model.training.config import DatasetSettings, TrainConfig
from fibo_model.training.dataset import read_dataset
from fibo_model.training.objectives import flow_error
from fibo_model.training.subjects import shortened
from support.captions import LIGHTHOUSE
from support.data import scenes

PORTRAIT = {
    "short_description": "A freckled woman with red hair reads beside a lamp.",
    "objects": [
        {"description": "A brass lamp. It is lit.", "location": "left"},
        {
            "description": "A freckled woman",
            "shape_and_color": "red hair",
            "gender": "female",
            "clothing": "a green coat",
        }
        | {"action": "reading", "location": "center"},
    ],
    "background_setting": "A study. Books line it.",
    "aesthetics": {"color_scheme": "amber", "composition": "centred"},
    "style_medium": "oil painting",
}


@pytest.fixture
def dataset(tmp_path):
    def read(files, **values):
        for name, content in files.items():
            (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content) if isinstance(content, str) else content.save(path)
        return read_dataset(tmp_path, DatasetSettings(**values))

    return read


def picture(number=0):
    return draw(scenes(number + 1, "characters")[-1]).resize((64, 64))


def painted(mode, ground, ink):
    image = Image.new(mode, (64, 64), ground)
    image.paste(ink, (0, 0, 17, 16))  # one cell, and a pixel's width of the next
    return image


MASKS = {
    "OneTrainer": {"a-masklabel.png": painted("L", 255, 0)},
    "a suffix": {"A_MASK.PNG": painted("RGB", "white", (0, 0, 0))},
    "a folder": {"masks/a.png": painted("1", 1, 0)},
    "erased": {"a.mask.png": painted("RGBA", "red", (0, 0, 0, 0))},
    "painted out": {"a_mask.png": painted("RGBA", (0, 0, 0, 0), (0, 0, 0, 255))},
    "a column": {"m.png": painted("L", 255, 0), "metadata.csv": "file_name,caption,mask_file_name\na.png,x,m.png"},
    "alpha": {"a.png": painted("RGBA", "black", (0, 0, 0, 0))},
}


@pytest.mark.parametrize("form", MASKS)
def test_a_mask_leaves_out_every_cell_that_it_touches(dataset, form):
    [example] = dataset({"a.png": picture(), "a.txt": "x"} | MASKS[form], alpha_masks=form == "alpha").examples
    assert example.mask.cells((64, 64), 16).flatten().tolist() == [0, 0] + [1] * 14


def test_what_is_no_mask(dataset):
    files = {
        "a.png": painted("RGBA", "red", (0, 0, 0, 0)),
        "a.txt": "x",
        "a_mask.png": picture(),
        "a_mask.txt": "a mask",
    }
    assert [example.mask for example in dataset(files).examples] == [None, None]
    files = {
        "b.png": picture(),
        "b_mask.png": Image.new("L", (64, 64)),
        "c.png": picture(),
        "c_mask.png": picture().resize((64, 32)),
    }
    black, shape = dataset(files, trigger="t").bad_rows
    assert "all black" in black and "another shape" in shape


def test_masked_cells_give_no_gradient():
    velocity, weights = torch.zeros(1, 48, 1, 2, requires_grad=True), torch.tensor([0.0, 2]).view(1, 1, 1, 2)
    batch = Batch(
        [], torch.zeros(1, 48, 1, 2), None, torch.ones(1, 48, 1, 2), torch.ones(1), torch.zeros(1), [], weights=weights
    )
    (loss := flow_error(lambda *_: velocity, batch, batch.clean)).backward()
    assert loss.item() == 1 and not velocity.grad[..., 0].any() and velocity.grad[..., 1].all()


def test_repeats_and_exclusions(dataset):
    names = "img/10_mara woman/a.png", "2024_trip/b.png", "01_intro/c.png", "3_table/d.png", "3_table/e.png", "f.png"
    table = {"3_table/metadata.csv": "file_name,caption,repeats\nd.png,x,2.0\ne.png,x,"}
    found = dataset({name: picture(n) for n, name in enumerate(names)} | table, trigger="t", exclude="F.png\ngone.png")
    uses = [example.picture.source.stem for example in found.split(0)[0]]
    assert {name: uses.count(name) for name in uses} == {"a": 10, "b": 1, "c": 1, "d": 2, "e": 3}
    assert "repeated 10 times: 1" in found.report() and "Excluded (1): f.png" in found.report()


def test_near_duplicates_are_named_and_not_held_out(dataset):
    files = {f"{n}.png": picture(n) for n in range(6)}
    files |= {f"{n}b.jpg": ImageEnhance.Brightness(picture(n).resize((90, 90))).enhance(0.9) for n in range(5)}
    found = dataset(files, trigger="t")
    assert "Near-duplicates (5): 0b.jpg of 0.png, 1b.jpg of 1.png" in found.report()
    trained, held = found.split(0.1)
    assert [example.where for example in held] == ["5.png"] and len(trained) == 10


def test_a_characters_looks_give_way_to_the_trigger(dataset):
    files = {"a.png": picture(), "a.json": json.dumps(PORTRAIT)}
    [example] = dataset(files, trigger="zxq", subject="character").examples
    lamp, woman = (caption := json.loads(example.caption))["objects"]
    assert woman == {
        "description": "zxq",
        "shape_and_color": "zxq",
        "clothing": "a green coat",
        "action": "reading",
        "location": "center",
    }
    assert lamp == PORTRAIT["objects"][0] and caption["short_description"] == "zxq, reading, A brass lamp, A study."
    assert example.plain_caption == to_wire(PORTRAIT)
    assert (
        json.loads(dataset({}, trigger="zxq", subject="product").examples[0].caption)["objects"][0]["description"]
        == "zxq"
    )
    style = dataset({}, trigger="zxq", subject="style").examples[0].caption
    assert "oil" not in style and "amber" not in style and "freckled" in style and '"artistic_style":"zxq"' in style
    with pytest.raises(FiboError, match="needs a trigger"):
        dataset({}, subject="style")


def test_a_typed_trigger_names_the_subject_and_is_not_in_the_plain_caption(dataset):
    caption = PORTRAIT | {"objects": [{"description": "A cup"}, {"description": "[trigger] mug", "texture": "glazed"}]}
    [example] = dataset({"a.png": picture(), "a.json": json.dumps(caption)}, trigger="zxq", subject="product").examples
    assert "glazed" not in example.caption and '"description":"mug"' in example.plain_caption


@settings(max_examples=30)
@given(st.sampled_from([0, 0.3, 0.6]), st.sampled_from(["lighthouse", "the", "storm"]))
def test_a_shortened_caption_keeps_its_summary_and_its_trigger(share, trigger):
    whole = read_caption(LIGHTHOUSE)
    short = json.loads(shortened(to_wire(whole), share, trigger))
    texts = {value for _, value in leaves(short)}
    assert short["short_description"] == whole["short_description"] and texts < {value for _, value in leaves(whole)}
    assert ("objects" in short) == bool(share)
    assert not share or all(text in texts for _, text in leaves(whole) if f" {trigger} " in str(text))


def test_field_dropout_has_few_forms_and_leaves_the_noise_alone(dataset):
    examples = dataset({"a.png": picture(), "a.json": LIGHTHOUSE}).examples
    plain, dropped = (
        [sample_at(n, examples, 64, TrainConfig(field_dropout=p, caption_dropout=0)) for n in range(400)]
        for p in (0, 0.5)
    )
    assert [(each.sigma, each.noise_seed) for each in plain] == [(each.sigma, each.noise_seed) for each in dropped]
    assert len({each.text for each in dropped}) == 4
    assert np.mean([a.text != b.text for a, b in zip(plain, dropped)]) == pytest.approx(0.5, abs=0.08)


def test_the_papers_schedule():
    sizes = {"start_size": 256, "size": 1024, "size_shares": "652, 100, 50", "batch_growth": 2, "schedule": "constant"}
    config = TrainConfig(**sizes, steps=802_000, warmup_steps=10_000, size_warmup_steps=2500, learning_rate=1)
    assert config.phases() == [(256, 0, 652_000), (512, 652_000, 752_000), (1024, 752_000, 802_000)]
    rates = [config.learning_rate_at(step) for step in (4999, 651_999, 653_249, 700_000, 752_000)]
    assert rates == pytest.approx([0.5, 1, 0.5, 1, 1 / 2500])
    steps = 0, 325_999, 326_000, 651_999, 652_000, 702_000, 752_000, 801_999
    assert [config.batches_before(step + 1) - config.batches_before(step) for step in steps] == [1, 1, 2, 2, 1, 2, 1, 2]
