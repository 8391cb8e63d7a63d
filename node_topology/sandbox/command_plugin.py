"""A stand-in for Pulumi's command plugin, for where that cannot be downloaded: it runs `local.Command`.

This is the one module of the sandbox that imports Pulumi, and only for the provider protocol's messages.
"""

import os
import secrets
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc  # type: ignore[import-untyped]
from google.protobuf import empty_pb2, json_format, struct_pb2  # type: ignore[import-untyped]
from pulumi.runtime.proto import plugin_pb2, provider_pb2, provider_pb2_grpc

from ..names import Json

# How the protocol marks a secret value.
_SIGNATURE, _SECRET = "4dabf18193072939515e22adb298388d", "1b47061264138c4ac30d75fd1eb44270"
_OUTPUTS = ("stdout", "stderr")


class CommandProvider(provider_pb2_grpc.ResourceProviderServicer):
    def __init__(self, version: str) -> None:
        self.version = version

    def GetPluginInfo(self, request: Any, context: Any) -> Any:
        return plugin_pb2.PluginInfo(version=self.version)

    def Configure(self, request: Any, context: Any) -> Any:
        return provider_pb2.ConfigureResponse(acceptSecrets=True, supportsPreview=False)

    def Check(self, request: Any, context: Any) -> Any:
        if request.urn.split("::")[2].rpartition("$")[2] != "command:local:Command":
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, "the sandbox's stand-in runs only local.Command")
        return provider_pb2.CheckResponse(inputs=request.news)

    def Diff(self, request: Any, context: Any) -> Any:
        old, new = _revealed(_read(request.olds)), _revealed(_read(request.news))
        changed = sorted(key for key in {*old, *new} - {*_OUTPUTS} if old.get(key) != new.get(key))
        answer = provider_pb2.DiffResponse
        return answer(
            changes=answer.DIFF_SOME if changed else answer.DIFF_NONE,
            diffs=changed,
            replaces=[key for key in changed if key == "triggers"],
        )

    def Create(self, request: Any, context: Any) -> Any:
        state = _run(_read(request.properties), ("create",), {}, context)
        return provider_pb2.CreateResponse(id=secrets.token_hex(4), properties=state)

    def Update(self, request: Any, context: Any) -> Any:
        state = _run(_read(request.news), ("update", "create"), _read(request.olds), context)
        return provider_pb2.UpdateResponse(properties=state)

    def Delete(self, request: Any, context: Any) -> Any:
        state = _read(request.properties)
        _run(state, ("delete",), state, context)
        return empty_pb2.Empty()

    def Read(self, request: Any, context: Any) -> Any:
        return provider_pb2.ReadResponse(id=request.id, properties=request.properties, inputs=request.inputs)

    def Cancel(self, request: Any, context: Any) -> Any:
        return empty_pb2.Empty()


def _run(inputs: Json, verbs: tuple[str, ...], previous: Json, context: Any) -> Any:
    """Run the first of `verbs` that the inputs have. The output is secret if any input is."""
    plain, outputs = _revealed(inputs), dict.fromkeys(_OUTPUTS, "")
    if script := next((plain[verb] for verb in verbs if plain.get(verb)), None):
        env = {**os.environ, **plain.get("environment", {})}
        if plain.get("addPreviousOutputInEnv", True):
            env |= {f"PULUMI_COMMAND_{k.upper()}": _revealed(previous[k]) for k in _OUTPUTS if k in previous}
        try:
            result = subprocess.run(
                [*(plain.get("interpreter") or ["/bin/sh", "-c"]), script],
                cwd=plain.get("dir"),
                env=env,
                input=plain.get("stdin", ""),
                capture_output=True,
                text=True,
                errors="replace",
                check=False,
            )
        except OSError as error:
            context.abort(grpc.StatusCode.UNKNOWN, f"the command did not start: {error}")
        if result.returncode:
            said = (result.stdout + result.stderr)[-2000:]
            context.abort(grpc.StatusCode.UNKNOWN, f"exit status {result.returncode}: {said}")
        outputs = {"stdout": result.stdout.removesuffix("\n"), "stderr": result.stderr.removesuffix("\n")}
    state = struct_pb2.Struct()
    state.update(inputs)
    state.update({k: v if plain == inputs else {_SIGNATURE: _SECRET, "value": v} for k, v in outputs.items()})
    return state


def _read(struct: Any) -> Json:
    return {key: value for key, value in json_format.MessageToDict(struct).items() if value is not None}


def _revealed(value: Any) -> Any:
    if isinstance(value, dict):
        if value.get(_SIGNATURE) == _SECRET:
            return _revealed(value["value"])
        return {key: _revealed(each) for key, each in value.items()}
    return [_revealed(each) for each in value] if isinstance(value, list) else value


def main(version: str) -> None:
    server = grpc.server(ThreadPoolExecutor(8))
    provider_pb2_grpc.add_ResourceProviderServicer_to_server(CommandProvider(version), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(port, flush=True)
    engine = os.getppid()
    while os.getppid() == engine:  # an engine that is killed cannot end its plugins
        server.wait_for_termination(1)
    os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1])
