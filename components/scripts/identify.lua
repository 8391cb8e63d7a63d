-- Finds which of `clients` a verified token or API key stands for, before the request's body is read.
-- The filter's context is the table that client_rules.py makes. An error here leaves no client, and so a 403.

local function answer(handle, status, body)
  handle:respond({ [":status"] = status, ["content-type"] = "application/json" }, body)
end

local function refuse(handle, status, kind, message)
  answer(handle, status, '{"type":"error","error":{"type":"' .. kind .. '","message":"' .. message .. '"}}')
end

-- Keycloak writes a claim with one value as a string.
local function has(claim, wanted)
  if type(claim) ~= "table" then
    return claim ~= nil and claim == wanted
  end
  for _, value in ipairs(claim) do
    if value == wanted then
      return true
    end
  end
  return false
end

local function clients_of_person(rules, token)
  local found = {}
  -- Someone who has set a password in Keycloak could log in with it after the company has shut them out.
  local provided = token.identity_provider and token.provider_groups
  for _, entry in ipairs(rules:get("groups") or {}) do
    if has(token.groups, entry.group) or has(provided, entry.group) then
      table.insert(found, entry.client)
    end
  end
  return found
end

-- Names hold no character that JSON would escape.
local function list_models(handle, rules, clients)
  local entries, skipped = {}, {}
  for _, name in ipairs(rules:get("stopped") or {}) do
    skipped[name] = true
  end
  for _, client in ipairs(clients) do
    for _, name in ipairs(rules:get(rules:get("client:" .. client).models) or {}) do
      if not skipped[name] then
        skipped[name] = true
        table.insert(entries, '{"id":"' .. name .. '","object":"model","created":0,"owned_by":"node-topology"}')
      end
    end
  end
  answer(handle, "200", '{"object":"list","data":[' .. table.concat(entries, ",") .. "]}")
end

function envoy_on_request(handle)
  local headers, rules, metadata = handle:headers(), handle:filterContext(), handle:streamInfo():dynamicMetadata()
  for _, name in ipairs(rules:get("remove") or {}) do
    headers:remove(name)
  end
  local verified = metadata:get("envoy.filters.http.jwt_authn") or {}
  local key = verified["api-keys"]
  local token = key or verified["stored-key"] or verified["keycloak"]
  if not token then
    return refuse(handle, "401", "authentication_error", "The gateway has not verified a token or an API key.")
  end
  local name = type(token.azp) == "string" and token.azp or ""
  local client, clients = rules:get("client:" .. name), {}
  if name ~= "" then
    headers:replace("x-client-id", name)
  end
  if key then
    if not (client and has(client.keys, key.jti)) then
      return refuse(handle, "401", "authentication_error", "This API key has been replaced or removed.")
    end
    clients = { name }
  elseif name == rules:get("login") then
    metadata:set("node-topology", "user", tostring(token.preferred_username or token.sub))
    metadata:set("node-topology", "user_id", tostring(token.sub))
    clients = clients_of_person(rules, token)
    if #clients == 0 then
      return refuse(handle, "403", "permission_error", "You are in no group that may call a model.")
    end
  elseif client then
    clients = client.group and {} or { name }
  elseif has(token.aud, rules:get("audience")) then
    return metadata:set("node-topology", "unlimited", true)
  end
  if #clients == 0 then
    return refuse(handle, "403", "permission_error", "This client may not call any model.")
  end
  headers:replace("x-client-id", clients[1])
  if headers:get(":method") == "GET" and headers:get(":path"):match("^[^?]*") == "/v1/models" then
    return list_models(handle, rules, clients)
  end
  metadata:set("node-topology", "clients", clients)
end
