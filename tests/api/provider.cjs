// A real OpenID provider on loopback. Any password is right, and a login's part after the + is its group.

const { Provider } = require("oidc-provider");

const redirect_uris = ["https://10.0.2.2:8443/console/"];

new Provider("http://127.0.0.1:3000", {
  clients: [
    { client_id: "muster", client_secret: "a secret+with:signs", redirect_uris },
    { client_id: "public", token_endpoint_auth_method: "none", redirect_uris },
  ],
  claims: { email: ["email"], groups: ["groups"] },
  findAccount: (_, sub) => ({
    accountId: sub,
    claims: () => ({ sub, email: `${sub.split("+")[0]}@example.com`, groups: sub.split("+").slice(1) }),
  }),
}).listen(3000, "127.0.0.1");
