// A Fedify server with one actor, carol. The test drives it through /send and /received.
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { MemoryKvStore, createFederation, generateCryptoKeyPair } from "@fedify/fedify";
import { Create, Note, Person } from "@fedify/vocab";

const [port, scheme] = process.argv.slice(2);
const origin = `http://127.0.0.1:${port}`;
const keys = await generateCryptoKeyPair("RSASSA-PKCS1-v1_5");
const received = [];
const federation = createFederation({
  kv: new MemoryKvStore(),
  allowPrivateAddress: true,
  firstKnock: scheme === "rfc9421" ? scheme : "draft-cavage-http-signatures-12",
});

federation
  .setActorDispatcher("/users/{identifier}", async (context, name) => {
    if (name !== "carol") return null;
    const [{ cryptographicKey }] = await context.getActorKeyPairs(name);
    return new Person({
      id: context.getActorUri(name),
      preferredUsername: name,
      inbox: context.getInboxUri(name),
      publicKey: cryptographicKey,
    });
  })
  .setKeyPairsDispatcher(() => [keys]);

federation.setInboxListeners("/users/{identifier}/inbox").on(Create, async (context, create) => {
  const note = await create.getObject(context);
  received.push({
    id: note.id,
    actor: create.actorId,
    to: note.toIds,
    summary: note.summary,
    content: note.content,
    inReplyTo: note.replyTargetId,
  });
});

async function send({ to, content, inReplyTo }) {
  const context = federation.createContext(new URL(origin));
  const recipient = await context.lookupObject(to);
  const actor = context.getActorUri("carol");
  const id = new URL(`/notes/${crypto.randomUUID()}`, origin);
  const replyTarget = inReplyTo ? new URL(inReplyTo) : null;
  const object = new Note({ id, attribution: actor, to: recipient.id, content, replyTarget });
  await context.sendActivity({ identifier: "carol" }, recipient, new Create({ id: new URL("#create", id), actor, object }));
  return { id };
}

async function answer({ method, url, headers }, body) {
  if (url === "/health" || url === "/received") return Response.json(received);
  if (url === "/send") return Response.json(await send(JSON.parse(body)));
  if (method === "POST" && "signature-input" in headers !== (scheme === "rfc9421")) {
    return new Response(null, { status: 401 });
  }
  return federation.fetch(new Request(origin + url, { method, headers, body: body.length ? body : null }), {});
}

createServer(async (request, response) => {
  const given = await answer(request, await buffer(request)).catch((error) => new Response(error.stack, { status: 500 }));
  response.writeHead(given.status, Object.fromEntries(given.headers)).end(Buffer.from(await given.arrayBuffer()));
}).listen(port, "127.0.0.1");
