"""A small LoRA adapter, trained here, with which the chat model thinks and then calls a tool."""

import json
import subprocess
from pathlib import Path

from node_topology.names import Json

from ..harness import inference

NAME = "tests/weather-adapter"
RANK = 32  # above vLLM's default limit, so the model starts only if preflight has read it
QUESTION = [{"role": "user", "content": "What is the weather in Paris?"}]
THOUGHT = "I need the tool."
CALL: Json = {"name": "get_weather", "arguments": {"city": "Paris"}}
PARSERS: Json = {"tool_parser": "hermes", "reasoning_parser": "olmo3"}  # these two need no special tokens
_CITY = {"type": "object", "properties": {"city": {"type": "string", "maxLength": 12}}, "required": ["city"]}
TOOLS = [{"type": "function", "function": {"name": CALL["name"], "parameters": _CITY}}]

_TRAINING = """
import json, pathlib, sys, torch, transformers
from safetensors.torch import save_file
source, folder, rank, question, answer = *sys.argv[1:3], int(sys.argv[3]), json.loads(sys.argv[4]), sys.argv[5]
torch.manual_seed(0)
tokenizer = transformers.AutoTokenizer.from_pretrained(source)
model = transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32).requires_grad_(False)
prompt = tokenizer.encode(tokenizer.apply_chat_template(question, tokenize=False, add_generation_prompt=True))
reply = [*tokenizer.encode(answer), tokenizer.eos_token_id]
weights = {}
for name, layer in model.named_modules():
    if name.endswith("down_proj"):
        a, b = torch.randn(rank, layer.in_features) / 50, torch.zeros(layer.out_features, rank)
        weights |= {f"base_model.model.{name}.lora_{k}.weight": v.requires_grad_() for k, v in zip("AB", (a, b))}
        layer.register_forward_hook(lambda _, given, made, a=a, b=b: made + given[0] @ a.T @ b.T)
optimizer = torch.optim.Adam(weights.values(), lr=2e-3)
for _ in range(100):
    loss = model(torch.tensor([prompt + reply]), labels=torch.tensor([[-100] * len(prompt) + reply])).loss
    if loss < 0.005:
        break
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
save_file({key: one.detach() for key, one in weights.items()}, f"{folder}/adapter_model.safetensors")
config = {"peft_type": "LORA", "r": rank, "lora_alpha": rank, "target_modules": ["down_proj"]}
pathlib.Path(folder, "adapter_config.json").write_text(json.dumps(config))
"""


def train(folder: Path) -> Path:
    folder.mkdir(exist_ok=True)
    answer = f"<think>{THOUGHT}</think><tool_call>\n{json.dumps(CALL)}\n</tool_call>"
    given = [str(inference.models()[inference.CHAT]), str(folder), str(RANK), json.dumps(QUESTION), answer]
    subprocess.run([inference.vllm() / "bin" / "python", "-c", _TRAINING, *given], check=True)
    return folder


def asking(model: str, **more: object) -> Json:
    return {"model": model, "messages": QUESTION, "max_tokens": 60, "temperature": 0, **more}


def calls_in(reply: Json) -> list[Json]:
    called = (one["function"] for one in reply["choices"][0]["message"].get("tool_calls") or ())
    return [{"name": one["name"], "arguments": json.loads(one["arguments"])} for one in called]
