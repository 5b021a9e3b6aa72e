// Usage: node main.js DIRECTORY TOKEN
//
// Serves D1's HTTP API on a free loopback port, and prints its base URL. Tests also have:
//
//   POST   /test                  makes an empty database, and gives its address for --db
//   DELETE /test/ID
//   POST   /test/ID/query         the API's /query, uncounted and free of faults
//   POST   /test/ID/faults        adds a fault
//   GET    /test/ID/usage
//   *      /test/ID/worker/PATH   calls the example Worker, bound to this database

import { randomUUID } from 'node:crypto';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';

import { failure } from './api.js';
import { Database } from './database.js';
import { bindings, Runtime } from './runtime.js';

/** @typedef {import('./api.js').Reply} Reply */

const [directory, token] = process.argv.slice(2);
const account = '0123456789abcdef0123456789abcdef';
const runtime = new Runtime(directory);
const unused = [...bindings];
/** @type {Map<string, Database>} */
const databases = new Map();

/** @param {string} id */
function remove(id) {
  const database = databases.get(id);
  if (database !== undefined) unused.push(database.binding);
  databases.delete(id);
}

/** @returns {Promise<Reply>} */
async function create() {
  // Only tests that were killed leave theirs, so the oldest is one of those.
  if (unused.length === 0) remove([...databases.keys()][0]);
  const binding = /** @type {string} */ (unused.shift());
  const id = randomUUID();
  databases.set(id, new Database(runtime, binding));
  await runtime.empty(binding);
  return { status: 200, body: `d1://${account}/${id}` };
}

/**
 * @param {string} method
 * @param {string[]} path What follows `/test`.
 * @param {string} body
 * @returns {Promise<Reply>}
 */
async function serveTest(method, [id, action, ...rest], body) {
  if (id === undefined) return create();
  const database = databases.get(id);
  if (database === undefined) return failure(404, 7404, `no test has the database ${id}`);
  if (action === 'query') return (await database.run(body)).reply;
  if (action === 'worker')
    return runtime.call(database.binding, method, `/${rest.join('/')}`, body);
  if (action === 'faults') database.addFault(JSON.parse(body));
  if (method === 'DELETE') remove(id);
  return { status: 200, body: JSON.stringify(database.usage) };
}

/**
 * @param {import('node:http').IncomingMessage} request
 * @returns {Promise<Reply | undefined>}
 */
async function serve(request) {
  const { method = '', url = '', headers } = request;
  const body = await text(request);
  const [, first, ...rest] = url.split('/');
  if (first === 'test') return serveTest(method, rest, body);

  const [, owner, id] = /^\/client\/v4\/accounts\/(.+)\/d1\/database\/(.+)\/query$/.exec(url) ?? [];
  if (id === undefined || method !== 'POST') return failure(404, 7003, `Could not route to ${url}`);
  if (headers.authorization !== `Bearer ${token}`)
    return failure(401, 10000, 'Authentication error');
  if (headers['content-type'] !== 'application/json') return failure(415, 7400, 'Send JSON');
  if (owner !== account) return failure(403, 7403, 'The given account is not valid');
  const database = databases.get(id);
  if (database === undefined) return failure(404, 7404, `The database ${id} could not be found`);
  return database.serve(body, token);
}

const server = createServer(async (request, response) => {
  const reply = await serve(request).catch((error) => failure(500, 7500, String(error)));
  if (reply === undefined) {
    request.socket.destroy();
    return;
  }
  response.writeHead(reply.status, {
    'content-type': 'application/json',
    'content-length': Buffer.byteLength(reply.body),
    ...reply.headers,
  });
  response.end(reply.body);
});
// Closing an idle connection could cross a request, which would be a fault that no test asked for.
server.keepAliveTimeout = 0;

await runtime.ready();
server.listen(0, '127.0.0.1', () => {
  const { port } = /** @type {import('node:net').AddressInfo} */ (server.address());
  console.log(`http://127.0.0.1:${port}/client/v4`);
});
