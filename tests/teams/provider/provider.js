// An OpenID Connect provider on loopback: node provider.js PORT CATALOG_URL
// POST /control changes its accounts, rotates its key, or makes it issue a faulty ID token.
// Like Entra, Okta and Keycloak, it grants offline_access without prompt=consent.
import { generateKeyPairSync, randomUUID, sign } from "node:crypto";
import { createServer } from "node:http";
import { json, text } from "node:stream/consumers";
import Provider from "oidc-provider";

const [port, catalog] = process.argv.slice(2);
// An account's claims are in userinfo. `claims` go into the ID token, and `accessClaims` make the
// access token a JWT, as Keycloak's is.
const state = { accounts: {}, claims: {}, accessClaims: null, unpublishedKey: false, down: false };
const newKey = () => generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey;
let key, provider, handle;

function rotate() {
  key = newKey();
  provider = new Provider(`http://localhost:${port}`, {
    clients: [
      {
        client_id: "catalog",
        client_secret: "shh",
        redirect_uris: [`${catalog}/sso/callback`],
        grant_types: ["authorization_code", "refresh_token"],
      },
    ],
    jwks: { keys: [{ ...key.export({ format: "jwk" }), kid: randomUUID() }] },
    cookies: { keys: ["for tests"] },
    pkce: { required: () => true },
    claims: { email: ["email", "email_verified"], profile: ["groups", "hd", "name"] },
    rotateRefreshToken: true,
    features: { devInteractions: { enabled: false } },
    findAccount: (_, sub) =>
      state.accounts[sub] && { accountId: sub, claims: () => ({ ...state.accounts[sub], sub }) },
  });
  provider.use(async (context, next) => {
    await next();
    if (context.body?.id_token) context.body.id_token = altered(context.body.id_token);
    if (context.body?.access_token && state.accessClaims) {
      const [header] = context.body.id_token.split(".");
      const opaque = context.body.access_token;
      context.body.access_token = signed(header, { ...state.accessClaims, opaque }, key);
    }
  });
  handle = provider.callback();
}

/** The provider's own token, with `state.claims` changed, and signed again. */
function altered(token) {
  if (!state.unpublishedKey && !Object.keys(state.claims).length) return token;
  const [header, payload] = token.split(".");
  const claims = { ...JSON.parse(Buffer.from(payload, "base64url")), ...state.claims };
  return signed(header, claims, state.unpublishedKey ? newKey() : key);
}

function signed(header, claims, key) {
  const body = `${header}.${Buffer.from(JSON.stringify(claims)).toString("base64url")}`;
  return `${body}.${sign("sha256", Buffer.from(body), key).toString("base64url")}`;
}

// The provider's own development form loads a font from another host.
async function interact(request, response) {
  if (request.method === "GET") {
    response.setHeader("Content-Type", "text/html");
    return response.end(`<link rel="icon" href="data:,"><form method="post">
      <label>Account <input name="account"></label><button name="cancel" value="">Continue</button>
      <button name="cancel" value="yes">Cancel</button></form>`);
  }
  const form = new URLSearchParams(await text(request));
  if (form.get("cancel"))
    return provider.interactionFinished(request, response, { error: "access_denied" });
  const accountId = form.get("account");
  const grant = new provider.Grant({ accountId, clientId: "catalog" });
  grant.addOIDCScope("openid email profile offline_access");
  const result = { login: { accountId }, consent: { grantId: await grant.save() } };
  return provider.interactionFinished(request, response, result);
}

rotate();
createServer(async (request, response) => {
  if (request.url === "/control") {
    const { rotate: wanted, ...changes } = await json(request);
    Object.assign(state, changes);
    if (wanted) rotate();
    return response.end();
  }
  if (state.down) return request.socket.destroy();
  if (/^\/auth\?.*offline_access/.test(request.url)) request.url += "&prompt=consent";
  const [, payload] = request.headers.authorization?.split(".") ?? [];
  if (payload)
    request.headers.authorization = `Bearer ${JSON.parse(Buffer.from(payload, "base64url")).opaque}`;
  return request.url.startsWith("/interaction/")
    ? interact(request, response)
    : handle(request, response);
}).listen(port, "127.0.0.1");
