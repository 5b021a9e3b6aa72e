import { once } from 'node:events';
import { createServer, request } from 'node:http';

/**
 * Starts a reverse proxy on loopback, which passes the browser's `Host` on. Gives its origin.
 * @param {Record<string, string>} mounts For each path that ends in a slash, a worker's URL.
 */
export async function startProxy(mounts) {
  const server = createServer((incoming, outgoing) => {
    const { url = '', method, headers } = incoming;
    const mount = Object.keys(mounts).find((path) => url.startsWith(path));
    if (!mount) return void outgoing.writeHead(404).end();
    const to = mounts[mount] + url.slice(mount.length);
    const passed = request(to, { method, headers, agent: false }, (answer) =>
      answer.pipe(outgoing.writeHead(answer.statusCode ?? 502, answer.headers)),
    );
    passed.on('error', () => outgoing.writeHead(502).end('<h1>Bad Gateway</h1>'));
    incoming.pipe(passed);
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  const { port } = /** @type {import('node:net').AddressInfo} */ (server.address());
  return `http://127.0.0.1:${port}`;
}
