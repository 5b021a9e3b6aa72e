// Real D1 databases, in Cloudflare's local runtime.

import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { Agent, request } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';

import { Miniflare } from 'miniflare';
import ts from 'typescript';

/**
 * @typedef {{sql: string, params?: string[]}} Query
 * @typedef {{results: Record<string, unknown>[], meta: {rows_read: number}}} Result
 */

const root = fileURLToPath(new URL('../../..', import.meta.url));

/** A Worker's bindings are fixed, so tests share these, one test at a time. */
export const bindings = Array.from({ length: 64 }, (_, number) => `DB${number}`);

/** @param {string} name The path from the root, without `.ts`. */
function compiled(name) {
  const { outputText } = ts.transpileModule(readFileSync(join(root, `${name}.ts`), 'utf8'), {
    compilerOptions: { target: ts.ScriptTarget.ES2022, module: ts.ModuleKind.ES2022 },
  });
  const path = join(root, `${name}.js`);
  return { type: /** @type {const} */ ('ESModule'), path, contents: outputText };
}

export class Runtime {
  #miniflare;
  #agent = new Agent({ keepAlive: true, timeout: 1000 });

  /** @param {string} directory Where the databases are kept. */
  constructor(directory) {
    this.#miniflare = new Miniflare({
      host: '127.0.0.1',
      port: 0,
      // Otherwise Miniflare asks Cloudflare for a request's metadata.
      cf: false,
      compatibilityDate: '2025-06-01',
      modulesRoot: root,
      modules: [compiled('tests/d1/server/gateway'), compiled('examples/d1_worker/worker')],
      d1Databases: bindings,
      d1Persist: directory,
    });
  }

  async ready() {
    await this.#miniflare.ready;
  }

  /**
   * Calls the gateway, which passes every path but `/batch` to the example Worker.
   * @param {string} binding
   * @param {string} method
   * @param {string} path
   * @param {string} body
   */
  async call(binding, method, path, body) {
    const url = new URL(path, await this.#miniflare.ready);
    const sent = request(url, { method, agent: this.#agent, headers: { 'x-binding': binding } });
    const [response] = /** @type {[import('node:http').IncomingMessage]} */ (
      await once(sent.end(body), 'response')
    );
    return { status: response.statusCode ?? 500, body: await text(response) };
  }

  /**
   * @param {string} binding
   * @param {Query[]} queries
   * @returns {Promise<{result?: Result[], error?: string}>}
   */
  async batch(binding, queries) {
    return JSON.parse((await this.call(binding, 'POST', '/batch', JSON.stringify(queries))).body);
  }

  /** @param {string} binding */
  async empty(binding) {
    const sql = `SELECT type, name FROM sqlite_master
      WHERE type IN ('table', 'view') AND name NOT GLOB '_cf_*' AND name NOT GLOB 'sqlite_*'
      ORDER BY rowid DESC`;
    const { result = [] } = await this.batch(binding, [{ sql }]);
    const drops = result[0].results.map(({ type, name }) => ({ sql: `DROP ${type} "${name}"` }));
    const { error } = drops.length > 0 ? await this.batch(binding, drops) : {};
    if (error !== undefined) throw new Error(error);
  }
}
