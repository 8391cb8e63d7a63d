-- CORS for the origins in the filter's context. It comes before the token is checked, since a preflight has none.
-- Envoy's own filter skips a route that answers directly, and every call is on one until its body has been read.

local function is_allowed(origin, patterns)
  for _, pattern in ipairs(patterns or {}) do
    local head, tail = pattern:match("^(.-)%*(.*)$")
    local fits = head and #origin > #head + #tail and origin:sub(1, #head) == head
    if origin == pattern or (fits and origin:sub(#origin - #tail + 1) == tail) then
      return true
    end
  end
  return false
end

function envoy_on_request(handle)
  local headers = handle:headers()
  local origin = headers:get("origin")
  if not (origin and is_allowed(origin, handle:filterContext():get("origins"))) then
    return
  end
  if headers:get(":method") == "OPTIONS" then
    return handle:respond({
      [":status"] = "204",
      ["access-control-allow-origin"] = origin,
      ["access-control-allow-methods"] = "GET, POST",
      ["access-control-allow-headers"] = headers:get("access-control-request-headers") or "authorization",
      ["access-control-max-age"] = "3600",
      ["vary"] = "origin",
    })
  end
  handle:streamInfo():dynamicMetadata():set("node-topology", "origin", origin)
end

function envoy_on_response(handle)
  local headers, found = handle:headers(), handle:streamInfo():dynamicMetadata():get("node-topology") or {}
  if headers:get(":status") == "204" then
    return
  end
  -- vLLM allows every origin.
  headers:remove("access-control-allow-origin")
  headers:remove("access-control-allow-credentials")
  headers:add("vary", "origin")
  if found.origin then
    headers:add("access-control-allow-origin", found.origin)
    headers:replace("access-control-expose-headers", "*")
  end
end
