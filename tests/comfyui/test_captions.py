"""The caption nodes and the editor's routes, with no browser."""

import json

import pytest

from fibo_model.caption import to_wire, with_scores
from fibo_model.demo.judge import read_scene
from fibo_model.demo.scenes import Figure, Scene
from fibo_model.demo.wording import describe
from support.captions import LIGHTHOUSE
from support.server import Graph, RunFailed

CAPTION = describe(Scene((Figure("circle", "red", "center"),), "white"))


def drawn(g, caption):
    loader = g.FiboLoader(model="demo")
    text = g.FiboTextEncode(clip=loader[1], caption=caption)
    images = g.VAEDecode(samples=g.sampler(loader[0], text[0], text[1], g.empty(256, 256), 8, 1), vae=loader[2])[0]
    return images, text[2]


def test_set_get_take_and_diff(comfy):
    g = Graph()
    first = g.FiboCaptionEditor(state=json.dumps(CAPTION))[0]
    second = g.FiboSetAttribute(caption=first, path="lighting.direction", value="from below")[0]
    third = g.FiboTakeSections(
        caption=second, source='{"context": "x", "style_medium": "y", "objects": []}', context=True, objects=True
    )
    value = g.PreviewAny(source=g.FiboGetAttribute(caption=third[0], path="lighting.direction")[0])
    changes = g.FiboCaptionDiff(before=first, after=third[0])
    outputs = comfy.run(g)
    assert outputs[value]["text"] == ["from below"]
    assert outputs[changes]["text"] == [
        'lighting.direction: "from the top-left" → "from below"\ncontext: "A demo scene" → "x"'
    ]
    assert "The source has no objects" in outputs[third]["text"][0]


def test_a_sweep_gives_a_grid_and_each_cell_its_own_caption(comfy):
    g = Graph()
    axes = {"path": "objects[0].shape_and_color", "values": "blue square\ngreen ring\nred star"}
    sweep = g.FiboSweep(
        caption=json.dumps(CAPTION), **axes, second_path="background_setting", second_values="black\nwhite"
    )
    images, caption = drawn(g, sweep[0])
    cells = g.FiboSaveImage(images=images, caption=caption, filename_prefix="sweep/cell")
    grid = g.PreviewImage(images=g.FiboSweepGrid(images=images, layout=sweep[1])[0])
    outputs = comfy.run(g)
    pictures, [sheet] = comfy.pictures(outputs[cells]), comfy.pictures(outputs[grid])
    assert len(pictures) == 6
    for picture in pictures:
        carried, seen = json.loads(picture.info["fibo_caption"]), read_scene(picture)
        assert carried["objects"][0]["shape_and_color"] == f"{seen.things[0].color} {seen.things[0].shape}"
        assert carried["background_setting"] == seen.background
        assert "FiboSweep" in picture.info["prompt"]
    assert sheet.crop((548, 12, 804, 268)).tobytes() == pictures[2].tobytes()


def test_captions_round_trip_through_files_and_pngs(comfy):
    g = Graph()
    images, caption = drawn(g, json.dumps(CAPTION))
    g.FiboSaveImage(images=images, caption=caption, filename_prefix="kept/a")
    g.FiboSaveCaption(caption="a café", filename_prefix="kept/b")
    comfy.run(g)
    comfy.path("output", "kept").rename(comfy.path("input", "kept"))
    g = Graph()
    loaded = g.FiboLoadCaptions(source="kept/")
    captions, names = g.PreviewAny(source=loaded[0]), g.PreviewAny(source=loaded[1])
    outputs = comfy.run(g)
    assert outputs[captions]["text"] == [to_wire(with_scores(CAPTION)), '{"short_description":"a caf\\u00e9"}']
    assert outputs[names]["text"] == ["a_00001_", "b_00001_"]
    comfy.path("input", "kept", "c.txt").write_text("added later")
    assert len(comfy.run(g)[captions]["text"]) == 3


def test_files_stay_inside_comfyuis_folders(comfy):
    g = Graph()
    g.FiboSaveCaption(caption="x", filename_prefix="../outside")
    with pytest.raises(RunFailed, match="outside the output folder"):
        comfy.run(g)
    g = Graph()
    g.PreviewAny(source=g.FiboLoadCaptions(source="../log.txt")[0])
    with pytest.raises(RunFailed, match="not in"):
        comfy.run(g)


def test_the_token_count_is_the_encoders(comfy):
    g = Graph()
    count = g.PreviewAny(source=g.FiboTextEncode(clip=g.FiboLoader(model="demo")[1], caption=json.dumps(CAPTION))[3])
    answer = comfy.request("/fibo/tokens", {"state": json.dumps(CAPTION), "encoder": "demo/text_encoder"})
    assert [str(answer["tokens"])] == comfy.run(g)[count]["text"]


@pytest.mark.parametrize(
    ("route", "body", "message"),
    [
        ("state", {"state": "[" * 5000}, "nested"),
        ("state", {"state": 3}, "not one that"),
        ("diff", {"before": "{"}, "line 1"),
        ("tokens", {"state": "x" * 900_000}, "limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_routes_refuse_bad_input(comfy, route, body, message):
    with pytest.raises(RunFailed, match=message):
        comfy.request(f"/fibo/{route}", body)


def test_removing_an_object_is_one_change_everywhere(comfy):
    caption = json.loads(LIGHTHOUSE)
    pair = {"before": LIGHTHOUSE, "after": json.dumps(caption | {"objects": caption["objects"][1:]})}
    graph = Graph()
    image = graph.EmptyImage(width=64, height=64, batch_size=1, color=0)[0]
    listed = graph.FiboCaptionDiff(**pair)
    mapped = graph.FiboChangeMap(before=image, after=image, **{f"caption_{when}": text for when, text in pair.items()})
    outputs = comfy.run(graph)
    lines = [*outputs[listed]["text"][0].splitlines(), *outputs[mapped]["text"][0].splitlines()[1:]]
    compared = [change["name"] for change in comfy.request("/fibo/diff", pair)]
    assert [line.split(":")[0] for line in lines] + compared == ["objects[0]"] * 3
