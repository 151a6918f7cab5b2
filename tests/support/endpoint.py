"""OpenAI-compatible servers on loopback: a scripted one for faults, and llama.cpp's."""

import json
import socket
import subprocess
import threading
import time
import urllib.request
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.writers import EXAMPLE

KEY = "sk-test-5f2b9c7e41d8"


def streamed(text, finish="stop", field="content", pause=0.0):
    text = text if isinstance(text, str) else json.dumps(text)

    def answer(handler):
        handler.begin(200, "text/event-stream")
        choices = [{"delta": {field: text[i : i + 400]}} for i in range(0, len(text), 400)]
        for choice in [*choices, {"delta": {}, "finish_reason": finish}]:
            handler.wfile.write(f"data: {json.dumps({'choices': [choice]})}\n\n".encode())
            time.sleep(pause)
        handler.wfile.write(b"data: [DONE]\n\n")

    return answer


def plain(status, body, **headers):
    def answer(handler):
        handler.begin(status, "application/json", **headers)
        handler.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    return answer


class Handler(BaseHTTPRequestHandler):
    def begin(self, status, kind, **headers):
        self.send_response(status)
        for name, value in {"Content-Type": kind, **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.seen.append((self.path, self.headers["Authorization"], body))
        script = self.server.script
        (script.pop(0) if script[1:] else script[0])(self)

    def log_message(self, *_):
        pass


@contextmanager
def scripted():
    """Set `script` to the answers in turn; the last repeats. `seen` has each (path, authorization, body)."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.script, server.seen, server.url = [streamed(EXAMPLE)], [], f"http://127.0.0.1:{server.server_port}/v1"
    server.handle_error = lambda *_: None
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def settings(url, name="mine", **more):
    values = {"url": url, "model": "some-model", "key": KEY, "retries": 0} | more
    return f"[{name}]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in values.items())


def llama_gguf(folder, path):
    """A Llama-shaped model with a byte-level tokenizer, for llama.cpp."""
    import gguf
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model, tokenizer = AutoModelForCausalLM.from_pretrained(folder).float(), AutoTokenizer.from_pretrained(folder)
    config, file = model.config, gguf.GGUFWriter(path, "llama")
    file.add_context_length(config.max_position_embeddings)
    file.add_embedding_length(config.hidden_size)
    file.add_block_count(config.num_hidden_layers)
    file.add_feed_forward_length(config.intermediate_size)
    file.add_head_count(config.num_attention_heads)
    file.add_head_count_kv(config.num_key_value_heads)
    file.add_layer_norm_rms_eps(config.rms_norm_eps)
    file.add_rope_freq_base(config.rope_parameters["rope_theta"])
    file.add_tokenizer_model("gpt2")
    file.add_tokenizer_pre("gpt-2")
    tokens = tokenizer.convert_ids_to_tokens(range(config.vocab_size))
    file.add_token_list(tokens)
    file.add_token_types([3 if token in tokenizer.get_added_vocab() else 1 for token in tokens])
    file.add_token_merges([*map(" ".join, json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"])])
    file.add_eos_token_id(tokenizer.eos_token_id)
    file.add_add_bos_token(False)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in model.state_dict().items():
        if name.endswith(("q_proj.weight", "k_proj.weight")):  # llama.cpp rotates neighbours, not halves
            weight = weight.unflatten(0, (-1, 2, config.head_dim // 2)).transpose(1, 2).flatten(0, 2)
        file.add_tensor(names.get_name(name, (".weight",)), weight.contiguous().numpy())
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()
    return path


@contextmanager
def llama_server(program, model):
    """Yields its URL."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [program, "-m", model, "--host", "127.0.0.1", "--port", port, "--api-key", KEY, "-c", 8192, "-np", 1]
    command += ["--chat-template", "chatml", "-t", 1]
    with model.with_suffix(".log").open("w") as log:
        process = subprocess.Popen([*map(str, command)], stdout=log, stderr=log)
    try:
        for _ in range(600):
            assert process.poll() is None, model.with_suffix(".log").read_text()
            try:
                urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=5).close()
                break
            except OSError:
                time.sleep(0.1)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        process.kill()
        process.wait()
