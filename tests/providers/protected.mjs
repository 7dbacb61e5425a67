// @ts-check
// The official SDK's server behind its own bearer check, for tokens of the issuer in ISSUER. It prints its URL.
import { once } from "node:events";
import { InvalidTokenError } from "@modelcontextprotocol/sdk/server/auth/errors.js";
import { requireBearerAuth } from "@modelcontextprotocol/sdk/server/auth/middleware/bearerAuth.js";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import express from "express";
import { createRemoteJWKSet, jwtVerify } from "jose";

const issuer = String(process.env.ISSUER);
const keys = createRemoteJWKSet(new URL("/jwks", issuer));
const app = express();
const listener = app.listen(0, "127.0.0.1");
await once(listener, "listening");
const { port } = /** @type {import("node:net").AddressInfo} */ (listener.address());
const resource = `http://127.0.0.1:${port}/mcp`;
const resourceMetadataUrl = `http://127.0.0.1:${port}/.well-known/oauth-protected-resource/mcp`;

/** @param {string} token */
async function verifyAccessToken(token) {
  const checked = await jwtVerify(token, keys, { issuer, audience: resource }).catch(() => undefined);
  if (!checked) throw new InvalidTokenError("not a token for this server");
  const { sub, scope, exp } = checked.payload;
  return { token, clientId: String(sub), scopes: String(scope).split(" "), expiresAt: exp };
}

app.get(new URL(resourceMetadataUrl).pathname, (_request, response) => {
  response.json({ resource, authorization_servers: [issuer], scopes_supported: ["tools"] });
});
const guard = requireBearerAuth({ verifier: { verifyAccessToken }, requiredScopes: ["tools"], resourceMetadataUrl });
app.post("/mcp", guard, async (request, response) => {
  const server = new McpServer({ name: "protected", version: "1" });
  server.registerTool("whoami", {}, ({ authInfo }) => ({ content: [{ type: "text", text: String(authInfo?.clientId) }] }));
  const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined });
  await server.connect(transport);
  await transport.handleRequest(request, response);
});
console.log(resource);
