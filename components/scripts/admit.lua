-- Lets a call through if one of the caller's clients may call its model, and names that client's limits.
-- It runs after AI Gateway has read the model from the body. The SecurityPolicy denies what this has not allowed.

local UNITS = { "DAY", "HOUR", "MINUTE" }

local function allow(metadata)
  metadata:set("envoy.filters.http.jwt_authn", "client-rules", { verdict = "allow" })
end

local function charge_to(name, client, headers, metadata)
  headers:replace("x-client-id", name)
  headers:replace("x-ai-eg-client-id", name)
  for _, unit in ipairs(UNITS) do
    local most = client.limits and client.limits[unit]
    if most then
      headers:replace("x-ai-eg-limit-" .. unit:lower(), name)
      metadata:set("node-topology", unit, { requests_per_unit = most, unit = unit })
    end
  end
end

function envoy_on_request(handle)
  local headers, rules, metadata = handle:headers(), handle:filterContext(), handle:streamInfo():dynamicMetadata()
  local caller = metadata:get("node-topology") or {}
  if caller.unlimited then
    return allow(metadata)
  end
  -- Only AI Gateway sets this header, and only on the routes whose tokens it counts. No other route is open.
  local model = headers:get("x-ai-eg-model")
  if not model and headers:get(":method") == "GET" then
    model = headers:get(":path"):match("^/v1/models/(.+)$")
  end
  for _, name in ipairs(caller.clients or {}) do
    local client = rules:get("client:" .. name)
    for _, allowed in ipairs(client and rules:get(client.models) or {}) do
      if allowed == model then
        charge_to(name, client, headers, metadata)
        return allow(metadata)
      end
    end
  end
  handle:respond(
    { [":status"] = "403", ["content-type"] = "application/json" },
    '{"type":"error","error":{"type":"permission_error",'
      .. '"message":"This client may not call that model. GET /v1/models lists those that it may call."}}'
  )
end

-- AI Gateway writes a call's cost only when the reply ends, so this keeps the cost so far in the same place.
-- vLLM puts its running total into each event, except in the Responses API, where an event counts as one token.
local function charge_as_it_streams(handle)
  local total, events, tail = 0, 0, ""
  for chunk in handle:bodyChunks() do
    local text = chunk:length() > 0 and chunk:getBytes(0, chunk:length()) or ""
    for count in (tail .. text):gmatch('"total_tokens": ?(%d+)') do
      total = math.max(total, tonumber(count))
    end
    for _ in text:gmatch('"delta":') do
      events = events + 1
    end
    tail = text:sub(-32)
    handle:streamInfo():dynamicMetadata():set("io.envoy.ai_gateway", "total_tokens", math.max(total, events))
  end
end

function envoy_on_response(handle)
  local headers = handle:headers()
  if headers:get(":status") == "429" and not headers:get("retry-after") then
    -- Otherwise it is the model's router that is overloaded.
    local spent = headers:get("x-ratelimit-remaining") == "0"
    headers:add("retry-after", spent and headers:get("x-ratelimit-reset") or "1")
  elseif (headers:get("content-type") or ""):find("text/event-stream", 1, true) then
    local caller = handle:streamInfo():dynamicMetadata():get("node-topology") or {}
    if caller.DAY or caller.HOUR then
      charge_as_it_streams(handle)
    end
  end
end
