"""The models' gateway's access log: one line of JSON a call. It has no body, no credential and no query."""

from typing import Final

from node_topology.names import CLIENT_HEADER, PROJECT, Json

from .client_rules import CHARGED_HEADER, COST, COST_NAMESPACE, MODEL_HEADER

_FIELDS: Final = {
    "start_time": "%START_TIME%",
    "client": f"%REQ({CHARGED_HEADER}?{CLIENT_HEADER})%",
    "user": f"%DYNAMIC_METADATA({PROJECT}:user)%",
    "user_id": f"%DYNAMIC_METADATA({PROJECT}:user_id)%",
    "model": f"%REQ({MODEL_HEADER}):253%",
    "status": "%RESPONSE_CODE%",
    "tokens": f"%DYNAMIC_METADATA({COST_NAMESPACE}:{COST['metadataKey']})%",
    "duration": "%DURATION%",
    "method": "%REQ(:METHOD)%",
    "path": "%PATH(NQ:ORIG_OR_PATH):253%",  # a query may hold a token
    "response_flags": "%RESPONSE_FLAGS%",
    "response_code_details": "%RESPONSE_CODE_DETAILS%",
    "downstream_remote_address": "%DOWNSTREAM_REMOTE_ADDRESS%",
    "upstream_host": "%UPSTREAM_HOST%",
    "user-agent": "%REQ(USER-AGENT):253%",
    "x-request-id": "%REQ(X-REQUEST-ID)%",
}
TELEMETRY: Final[Json] = {
    "accessLog": {
        "settings": [
            {
                "format": {"type": "JSON", "json": _FIELDS},
                "sinks": [{"type": "File", "file": {"path": "/dev/stdout"}}],
            }
        ]
    }
}
