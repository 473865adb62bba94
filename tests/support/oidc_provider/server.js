// An OpenID Connect provider (the oidc-provider package) with a SMART launch context and a minimal FHIR server.
// Usage: node server.js CONFIG_JSON. It listens on loopback, and exits when its standard input closes.
import { generateKeyPairSync, sign } from "node:crypto";
import { text } from "node:stream/consumers";
import Provider from "oidc-provider";

const { port, redirectUrl, clientSecret, accounts, launches, resources } = JSON.parse(process.argv[2]);
const issuer = `http://127.0.0.1:${port}`;
const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
const launchByGrant = new Map();

const provider = new Provider(issuer, {
  clients: [
    { client_id: "console", client_secret: clientSecret, redirect_uris: [redirectUrl] },
    { client_id: "smart-app", token_endpoint_auth_method: "none", redirect_uris: [redirectUrl] },
  ],
  jwks: { keys: [{ ...privateKey.export({ format: "jwk" }), kid: "one" }] },
  cookies: { keys: [clientSecret] },
  pkce: { required: () => true },
  scopes: ["openid", "launch", "patient/Patient.read", "patient/Encounter.read"],
  claims: { openid: ["sub", "fhirUser"], profile: ["preferred_username", "groups"], fhirUser: ["fhirUser"] },
  extraParams: ["launch", "aud"],
  features: { devInteractions: { enabled: false } },
  renderError: (context, error) => (context.body = JSON.stringify(error)),
  findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId, ...accounts[accountId].claims }) }),
});

async function handleInteraction(context) {
  const { params } = await provider.interactionDetails(context.req, context.res);
  if (context.method === "GET") {
    context.body = '<form method="post"><label>User <input name="user"></label><button>Continue</button></form>';
    return;
  }
  const accountId = new URLSearchParams(await text(context.req)).get("user");
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  const grantId = await grant.save();
  if (params.aud === `${issuer}/fhir`) launchByGrant.set(grantId, launches[params.launch]);
  context.redirect(await provider.interactionResult(context.req, context.res, { login: { accountId }, consent: { grantId } }));
}

async function readFhirResource(context) {
  if (context.path.endsWith("/smart-configuration")) {
    context.body = { issuer, authorization_endpoint: `${issuer}/auth`, token_endpoint: `${issuer}/token` };
  } else if (await provider.AccessToken.find(context.get("authorization").replace("Bearer ", ""))) {
    context.body = resources[context.path.replace("/fhir/", "")];
  } else {
    context.status = 401;
  }
}

// Signs the ID token again with `changes` applied, as a faulty provider would issue it.
function replaceClaims(idToken, changes) {
  const [header, payload] = idToken.split(".");
  const claims = { ...JSON.parse(Buffer.from(payload, "base64url")), ...changes };
  const content = `${header}.${Buffer.from(JSON.stringify(claims)).toString("base64url")}`;
  return `${content}.${sign("sha256", Buffer.from(content), privateKey).toString("base64url")}`;
}

provider.use(async (context, next) => {
  if (context.path.startsWith("/interaction/")) return handleInteraction(context);
  if (context.path.startsWith("/fhir/")) return readFhirResource(context);
  await next();
  if (context.body?.id_token) {
    const { accountId, grantId } = context.oidc.entities.AuthorizationCode;
    const id_token = replaceClaims(context.body.id_token, accounts[accountId].idTokenChanges);
    context.body = { ...context.body, ...launchByGrant.get(grantId), id_token };
  }
});

provider.listen(port, "127.0.0.1", () => console.log("listening"));
process.stdin.on("end", () => process.exit()).resume();
