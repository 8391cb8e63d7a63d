"""The commands and programs of docs/calling.md, and Anthropic's Messages API, with an API key.

The model has no router, because the picker that stands in for llm-d's does not know that API.
"""

import json
import sys

import anthropic
import pytest

from tests.docs.manual import blocks

from ..harness.models import PLAIN


@pytest.fixture(scope="module")
def key(platform):
    platform.stack.up(clients=[{"name": "agent", "api_key": True}])
    yield platform.stack.outputs()["clients"]["agent"]["api_key"]
    platform.stack.up(clients=[])


def test_a_message_is_answered_whole_and_streamed(platform, key):
    asked = {"model": PLAIN["name"], "max_tokens": 4, "messages": [{"role": "user", "content": "Hello"}]}
    with platform.client() as http:
        client = anthropic.Anthropic(
            base_url=f"https://{platform.domain}/anthropic", api_key=key, http_client=http
        )
        whole = client.messages.create(**asked, system="Be brief.")
        with client.beta.messages.stream(**asked) as stream:
            parts, streamed = list(stream.text_stream), stream.get_final_message()
        with pytest.raises(anthropic.AuthenticationError):
            client.with_options(api_key=key[:-8] + "A" * 8).messages.create(**asked)
    assert whole.content[0].text and whole.usage.input_tokens and whole.usage.output_tokens
    assert len(parts) > 1 and streamed.content[0].text == "".join(parts) and streamed.usage.output_tokens


def test_the_page_for_callers_works_as_it_is_written(platform, key, tmp_path):
    (tmp_path / "ca.crt").write_text(platform.outputs["ca_certificate"])
    env = {"API_KEY": key, "MODEL": PLAIN["name"]}
    env |= dict.fromkeys(("SSL_CERT_FILE", "CURL_CA_BUNDLE"), str(tmp_path / "ca.crt"))
    (command,) = [one for one in blocks("sh", "calling.md") if one.startswith("curl")]
    assert json.loads(platform.stack.run("bash", "-ec", command, **env).stdout)["choices"]
    answers = [
        platform.stack.run(sys.executable, "-c", one, **env).stdout for one in blocks("python", "calling.md")
    ]
    assert len(answers) == 2 and all(map(str.strip, answers))
