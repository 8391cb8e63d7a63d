"""A server that answers every request with 200, and a model's files that make vLLM's pod run it instead of vLLM.

Tests of placement need a dozen models at once, some on GPUs. With `PYTHONPATH` set to the model's folder, Python
imports its `sitecustomize.py` before vLLM, in upstream's images as in ours. KServe refuses that variable in an
InferenceService, so the local nodes' images set it, and only there can such a model be idle.
"""

import json

SOURCE = """\
import os, signal, sys, threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(500 if self.command == "POST" and "FAILING" in os.environ else 200)
        self.send_header("Content-Length", "0")
        self.end_headers()
    do_POST = do_GET
    def log_message(self, *_): pass

def serve(*ports):
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    for port in ports:
        threading.Thread(target=ThreadingHTTPServer(("", port), Handler).serve_forever, args=[60]).start()
    threading.Event().wait()
"""
_INSTEAD_OF_VLLM = """
import re
if "--version" in sys.orig_argv:
    os._exit(0)
# The files of an oci:// source can appear after vLLM has started. This then runs in its child, which has no --port.
given = re.search(r"--port.(\\d+)", " ".join(sys.orig_argv))
serve(*([int(given[1])] if given else [8000, 8080]))
"""
_CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "hidden_size": 64,
    "num_attention_heads": 4,
    "num_hidden_layers": 2,
    "max_position_embeddings": 512,
    "torch_dtype": "bfloat16",
}

NAME = "example/idle"
MODEL = {
    "sitecustomize.py": SOURCE + _INSTEAD_OF_VLLM,
    "config.json": json.dumps(_CONFIG),
    "model.safetensors": "0" * 4096,
}
ENV = {"PYTHONPATH": "/mnt/models"}
FAILING = {"FAILING": "1"}
"""With these variables too, it passes its probes and fails every call."""
GREEDY = "example/greedy"
GREEDY_MODEL = MODEL | {"sitecustomize.py": "held = [b'x' * 2**26 for _ in range(128)]\n"}
"""It takes 8 GiB of memory."""
