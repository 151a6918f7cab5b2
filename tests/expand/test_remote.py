import json
import shutil
import sys
import time
from pathlib import Path

import pytest
from PIL import Image

from fibo_model.caption import Caption, read_caption, with_scores
from fibo_model.expand.remote.endpoints import find_endpoint, settings_file
from fibo_model.expand.remote.writer import RemoteWriter
from fibo_model.expand.request import Request
from support.endpoint import KEY, llama_gguf, llama_server, plain, settings, streamed
from support.writers import EXAMPLE, chat_model


def expand(fibo, idea="a fox"):
    return fibo("expand", idea, "--vlm", "mine")


def test_a_real_server(fibo, endpoint, tmp_path):
    program = shutil.which("llama-server") or shutil.which("llama-server", path=Path(sys.prefix) / "llama" / "bin")
    if not program:
        pytest.skip("llama.cpp's llama-server is not on PATH")
    with llama_server(program, llama_gguf(chat_model(tmp_path / "chat"), tmp_path / "chat.gguf")) as url:
        settings_file().write_text(settings(url))
        result = expand(fibo, 'a sign "Ça va"')
        caption = read_caption(result.out)
        assert Caption.model_validate(caption) and "Ça va" in [item["text"] for item in caption["text_render"]]
        refined = fibo("refine", result.out, "dusk", "--vlm", "mine", "--lock", "lighting", "--lock", "objects[0]")
        after = json.loads(refined.out)
        assert (after["lighting"], after["objects"][0]) == (caption["lighting"], caption["objects"][0])
        assert after != caption
        settings_file().write_text(settings(url, max_tokens=10))
        assert "cut its reply off" in expand(fibo).err
        settings_file().write_text(settings(url, key="wrong"))
        assert "refused the key" in expand(fibo).err


def test_the_request(fibo, endpoint, tmp_path):
    Image.new("RGBA", (4000, 3000)).save(tmp_path / "a.png")
    assert json.loads(fibo("inspire", tmp_path / "a.png", "--vlm", "mine", "--seed", 5).out) == with_scores(EXAMPLE)
    [(path, authorization, body)] = endpoint.seen
    assert (path, authorization, body["seed"]) == ("/v1/chat/completions", f"Bearer {KEY}", 5)
    assert body["messages"][0]["content"][0]["image_url"]["url"].startswith("data:image/jpeg;base64,")
    schema = body["response_format"]["json_schema"]["schema"]
    assert schema["required"] == [*schema["properties"]] == [*EXAMPLE]


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (plain(401, {"error": {"message": f"Incorrect key {KEY}"}}), "refused the key"),
        (plain(400, [{"error": {"message": "API key not valid."}}]), "refused the key"),
        (plain(429, {"error": {"message": "slow down"}}), "rate limit"),
        (plain(500, {"error": f"crash for {KEY}"}), "status 500: crash for …"),
        (plain(502, "<html>"), "status 502"),
        (plain(402, {"error": "no credit"}), "status 402: no credit"),
        (plain(404, {"error": "no model"}), "Check its url and model"),
        (plain(307, "", Location="/elsewhere"), "Check its url"),
        (plain(400, {"error": {"message": "images unsupported"}}), "rejected the request: images unsupported"),
        (plain(200, "<html>"), "not answer with a chat completion"),
        (streamed("I can't help with that.", field="refusal"), "refused this request. I can't help"),
        (streamed("", "content_filter"), "refused this request"),
        (streamed("Sorry, no."), "refused, or ignored"),
        (streamed('{"short_description": "a', "length"), "cut its reply off"),
        (streamed('{"short_description": "a', None), "broke off"),
        (streamed('{"short_description": a}'), "not answer with valid JSON"),
        (streamed({"short_description": "a fox"}), "without a proper background_setting"),
        (streamed(EXAMPLE | {"objects": ["fox"]}), "without a proper objects[0]"),
        (lambda handler: time.sleep(1), "silent for 0.3 s"),
    ],
)
def test_faults_are_plain_and_hold_no_key(fibo, endpoint, answer, message):
    settings_file().write_text(settings(endpoint.url, timeout=0.3))
    endpoint.script = [answer]
    result = expand(fibo)
    assert (result.status, result.out, len(endpoint.seen)) == (2, "", 3 if "rejected" in message else 1)
    assert message in result.err and KEY not in result.err


def test_retries_back_off_and_drop_what_a_service_refuses(fibo, endpoint):
    settings_file().write_text(settings(endpoint.url, retries=2))
    content = f"<think>hm</think>```json\n{json.dumps(EXAMPLE)}\n```"
    whole = {"choices": [{"message": {"content": content}, "finish_reason": "stop"}]}
    endpoint.script = [
        plain(503, ""),
        plain(429, "", Retry_After="1"),
        plain(400, {"error": "no seed"}),
        plain(200, whole),
    ]
    assert json.loads(expand(fibo).out) == with_scores(EXAMPLE)
    assert ["seed" in body for *_, body in endpoint.seen] == [True, True, True, False]


def test_locks_hold_against_a_model_that_ignores_them(fibo, endpoint):
    endpoint.script = [streamed(EXAMPLE | {"objects": [], "context": "new", "style_medium": "oil"})]
    result = fibo("refine", json.dumps(EXAMPLE), "x", "--vlm", "mine", "--lock", "objects[1].location, context")
    caption = json.loads(result.out)
    assert (caption["objects"], caption["context"]) == (EXAMPLE["objects"][1:2], EXAMPLE["context"])
    assert caption["style_medium"] == "oil"


def test_a_silent_server_can_be_interrupted(endpoint):
    def stop(_text):
        raise KeyboardInterrupt

    endpoint.script = [lambda handler: time.sleep(30)]
    with pytest.raises(KeyboardInterrupt):
        RemoteWriter(find_endpoint("mine")).write(Request("generate", "a fox"), stop)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"url": "localhost:1"}, "needs a model, and a url"),
        ({"url": f"http://user:{KEY}@127.0.0.1:1/v1"}, "needs a model, and a url"),
        ({"key": f"{KEY}\nx"}, "Paste it again"),
        ({"key_env": KEY}, "is not set"),
        ({"api_key": KEY}, "unknown setting"),
        ({"timeout": KEY}, "must be a positive number"),
    ],
)
def test_bad_settings(fibo, endpoint, more, message):
    settings_file().write_text(settings(**{"url": endpoint.url} | more))
    error = expand(fibo).err
    assert message in error and KEY not in error


def test_settings_as_people_type_them(fibo, endpoint, monkeypatch):
    monkeypatch.setenv("MY_KEY", f" {KEY}\n")
    for url in (endpoint.url + "/", endpoint.url + "/chat/completions", endpoint.url.removesuffix("/v1")):
        settings_file().write_text(settings(url, key="", key_env="MY_KEY"), encoding="utf-8-sig", newline="\r\n")
        assert expand(fibo).status == 0
    assert {seen[:2] for seen in endpoint.seen} == {("/v1/chat/completions", f"Bearer {KEY}")}
