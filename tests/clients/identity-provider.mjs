// @ts-check
// A real OpenID provider on loopback. It prints its issuer. POST /rotate replaces its signing key.
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import Provider from "oidc-provider";

const DEVICE_GRANT = "urn:ietf:params:oauth:grant-type:device_code";
const NO_REDIRECTS = { response_types: [], redirect_uris: [] };
const DAY = 86_400;

/** @type {Record<string, string[]>} */
const GROUPS = { bo: ["finance", "chess"], cy: ["chess"] };

/**
 * @param {string} issuer
 * @returns {import("node:http").RequestListener}
 */
function withNewKey(issuer) {
  const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  const device = { ...NO_REDIRECTS, grant_types: [DEVICE_GRANT] };
  return new Provider(issuer, {
    jwks: { keys: [{ ...privateKey.export({ format: "jwk" }), kid: randomUUID() }] },
    cookies: { keys: [randomUUID()] },
    clients: [
      { ...device, client_id: "public", token_endpoint_auth_method: "none" },
      { ...device, client_id: "sayso", client_secret: "sayso secret&" },
      { ...NO_REDIRECTS, client_id: "bot", client_secret: "bot-secret", grant_types: ["client_credentials"] },
    ],
    claims: { openid: ["sub"], email: ["email", "email_verified"], groups: ["groups"] },
    ttl: { IdToken: DAY, ClientCredentials: 600, AccessToken: 3 },
    features: {
      deviceFlow: { enabled: true },
      registration: { enabled: true },
      clientCredentials: { enabled: true },
      resourceIndicators: {
        enabled: true,
        getResourceServerInfo: () => ({ scope: "tools", accessTokenFormat: "jwt" }),
      },
    },
    findAccount: (/** @type {unknown} */ _context, /** @type {string} */ id) => ({
      accountId: id,
      claims: () => ({ sub: id, email: `${id}@shop.test`, email_verified: true, groups: GROUPS[id] }),
    }),
  }).callback();
}

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
const issuer = `http://127.0.0.1:${port}`;
console.log(issuer);

let provider = withNewKey(issuer);
server.on("request", (request, response) => {
  if (request.url !== "/rotate") return provider(request, response);
  provider = withNewKey(issuer);
  response.end();
});
