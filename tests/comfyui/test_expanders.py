import json

import pytest
from PIL import Image

from fibo_model.caption import Caption, with_scores
from support.endpoint import KEY, plain, streamed
from support.server import Graph, RunFailed
from support.writers import EXAMPLE


def text_of(comfy, graph, link, **options):
    shown = graph.PreviewAny(source=link)
    return comfy.run(graph, **options)[shown]["text"]


def test_a_local_vlm_gives_the_commands_caption_and_shows_it_as_it_comes(comfy, fibo, vlm_folder):
    graph, shown = Graph(), []
    written = graph.FiboGenerate(vlm=graph.FiboVLMLoader(model="FIBO-vlm")[0], idea='a "{b|c}" sign', seed=3)

    def watch(message):
        if isinstance(message, dict) and message["type"] == "fibo.status":
            shown.append(message["data"]["text"])

    [caption] = text_of(comfy, graph, written[0], on_message=watch)
    assert caption == fibo("expand", 'a "{b|c}" sign', "--vlm", vlm_folder, "--seed", 3).out.strip()
    assert Caption.model_validate({"objects": []} | json.loads(caption)).text_render[0].text == "{b|c}"
    assert len(set(shown)) > 1 and "Requested to load LanguageModel" in comfy.log


def test_inspire_captions_each_image_of_a_batch(comfy):
    graph = Graph()
    batch = graph.EmptyImage(width=64, height=48, batch_size=2, color=255)[0]
    captions = text_of(comfy, graph, graph.FiboInspire(vlm=graph.FiboVLMLoader(model="FIBO-vlm")[0], image=batch)[0])
    assert len(captions) == 2 and json.loads(captions[0])["short_description"]


def test_the_loaded_encoder_refines_and_can_be_interrupted(comfy):
    graph = Graph()
    clip = graph.FiboLoader(model="tiny")[1]
    before = json.dumps({"style_medium": "oil", "context": "mine"})
    refined = graph.FiboRefine(
        vlm=clip, caption=graph.PrimitiveString(value=before)[0], instruction="x", locks="context"
    )
    asked = []

    def interrupt(message):
        if not asked and isinstance(message, dict) and message["type"] == "fibo.status":
            asked.append(comfy.request("/interrupt", {}))

    with pytest.raises(RunFailed, match="interrupted"):
        text_of(comfy, graph, refined[0], on_message=interrupt)
    graph[refined]["inputs"]["locks"] = "\n".join(Caption.model_fields)
    outputs = comfy.run(graph)
    assert "changed nothing" in outputs[refined]["text"][0]

    graph = Graph()
    with pytest.raises(RunFailed, match="demo model's is no language model"):
        text_of(comfy, graph, graph.FiboGenerate(vlm=graph.FiboLoader(model="demo")[1], idea="a fox")[0])


def test_no_key_leaves_the_settings(comfy, comfy_endpoint):
    graph = Graph()
    vlm = graph.FiboVLMLoader(model="endpoint: mine")
    caption = graph.FiboGenerate(vlm=vlm[0], idea="bees")
    image = graph.EmptyImage(width=16, height=16, batch_size=1, color=0)[0]
    saved, _ = (
        graph.FiboSaveImage(images=image, caption=caption[0], filename_prefix="key"),
        graph.PreviewAny(source=vlm[0]),
    )
    file = comfy.file(comfy.run(graph)[saved]["images"][0])
    assert json.loads(Image.open(file).info["fibo_caption"]) == with_scores(EXAMPLE)
    assert comfy_endpoint.seen[-1][1] == f"Bearer {KEY}"

    comfy_endpoint.script = [plain(400, {"error": f"bad header Bearer {KEY}"})]
    graph[caption]["inputs"]["seed"] = 1
    with pytest.raises(RunFailed, match="rejected the request"):
        comfy.run(graph)
    public = [comfy.log, comfy.request("/history"), comfy.request("/object_info/FiboVLMLoader"), file.read_bytes()]
    assert KEY not in str(public) and comfy_endpoint.url not in str(public)

    graph[vlm]["inputs"]["model"] = graph.PrimitiveString(value=f"endpoint: {comfy_endpoint.url}")[0]
    with pytest.raises(RunFailed):
        comfy.run(graph)


def test_the_editor_reruns_no_vlm_and_its_locks_reach_refine(comfy, comfy_endpoint):
    comfy_endpoint.script = [streamed(EXAMPLE), streamed(EXAMPLE | {"context": "new", "style_medium": "oil"})]
    graph = Graph()
    vlm = graph.FiboVLMLoader(model="endpoint: mine")[0]
    editor = graph.FiboCaptionEditor(state="", caption=graph.FiboGenerate(vlm=vlm, idea="more bees")[0])
    comfy.run(graph)
    graph[editor]["inputs"]["state"] = json.dumps({"fibo_editor": 1, "locks": ["context"]})
    refined = graph.FiboRefine(vlm=vlm, caption=editor[0], locks=editor[1], instruction="in oils")
    assert text_of(comfy, graph, refined[1]) == ['style_medium: "photograph" → "oil"']
    assert len(comfy_endpoint.seen) == 2


def test_a_captioned_folder_feeds_the_dataset(comfy, comfy_endpoint):
    for name in ("a", "b"):
        Image.new("RGB", (80, 60), "red").save(comfy.path("input", "uncaptioned", f"{name}.jpg"))
    graph = Graph()
    folder = graph.FiboInspireFolder(vlm=graph.FiboVLMLoader(model="endpoint: mine")[0], folder="uncaptioned")
    dataset = graph.FiboDataset(folder=folder[0])
    assert "Usable: 2" in comfy.run(graph)[dataset]["text"][0]
    Image.new("RGB", (80, 60)).save(comfy.path("input", "uncaptioned", "c.jpg"))
    outputs = comfy.run(graph)
    assert "written: 1. Already there: 2" in outputs[folder]["text"][0] and "Usable: 3" in outputs[dataset]["text"][0]


@pytest.mark.parametrize("key", ["v1.2", "a, b", "x[0]"])
def test_a_lock_on_an_unusual_key_reaches_refine(comfy, comfy_endpoint, key):
    comfy_endpoint.script = [streamed(EXAMPLE | {key: "changed", "style_medium": "oil"})]
    graph = Graph()
    editor = graph.FiboCaptionEditor(
        state=json.dumps({"fibo_editor": 1, "caption": EXAMPLE | {key: "mine"}, "locks": [key]})
    )
    vlm = graph.FiboVLMLoader(model="endpoint: mine")[0]
    refined = graph.FiboRefine(vlm=vlm, caption=editor[0], locks=editor[1], instruction="in oils")
    assert text_of(comfy, graph, refined[1]) == ['style_medium: "photograph" → "oil"']
