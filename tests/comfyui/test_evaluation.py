import json

import pytest

from support.scorers import dinov2
from support.server import Graph, RunFailed


def flat(graph, color, count=2):
    return graph.EmptyImage(width=64, height=48, batch_size=count, color=color)[0]


def test_tabr_scores_one_set_or_two(comfy):
    dinov2(comfy.path("models", "fibo", "dinov2-small"))
    graph = Graph()
    node = graph.FiboTaBR(originals=flat(graph, 200), images_a=flat(graph, 0xFF0000), dino_model="dinov2-small")
    sheet = graph.PreviewImage(images=node[0])
    outputs = comfy.run(graph)
    assert "wins" not in outputs[node]["text"][0] and outputs[sheet]["images"]
    graph[node]["inputs"] |= {"images_b": flat(graph, 200), "name_b": "copy"}
    similarity = graph.PreviewAny(source=node[3])
    outputs = comfy.run(graph)
    assert "copy wins: 2 of 2" in outputs[node]["text"][0]
    assert [*map(float, outputs[similarity]["text"])] == pytest.approx([1, 1])
    graph[node]["inputs"]["images_b"] = flat(graph, 200, 3)
    with pytest.raises(RunFailed, match="2 originals, and 2 and 3 reconstructions"):
        comfy.run(graph)


def test_the_change_map_of_one_edit(comfy):
    graph = Graph()
    load, images = graph.FiboLoader(model="demo"), {}
    for when, colour in (("before", "red"), ("after", "green")):
        caption = json.dumps(
            {
                "objects": [{"shape_and_color": f"{colour} circle", "location": "top-left"}],
                "background_setting": "gray wall",
            }
        )
        encoded = graph.FiboTextEncode(clip=load[1], caption=caption)
        latent = graph.sampler(load[0], encoded[0], encoded[1], graph.empty(256, 256), steps=8, cfg=1)
        images |= {when: graph.VAEDecode(samples=latent, vae=load[2])[0], f"caption_{when}": encoded[2]}
    node = graph.FiboChangeMap(**images)
    held = graph.PreviewAny(source=node[2])
    outputs = comfy.run(graph)
    assert outputs[node]["text"][0].endswith("mostly at top-left.\nobjects[0].shape_and_color: red → green")
    assert 0.85 < float(outputs[held]["text"][0]) < 0.98
