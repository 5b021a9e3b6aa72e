// `onceward work`, for the tests of both brokers.

import assert from 'node:assert/strict';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { engine, Program } from '../clients/support/program.mjs';

/** A folder that lasts for as long as the case `t`. */
export function scratch(t) {
  const folder = mkdtempSync(join(tmpdir(), 'onceward-brokers-'));
  t.after(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** A worker on `db`, with `tables` as its file and an admin listener. `lines` has what it prints. */
export class Worker extends Program {
  constructor(t, db, tables, { env, flags = [] } = {}) {
    const folder = scratch(t);
    const file = join(folder, 'onceward.toml');
    writeFileSync(file, `${tables}\n[admin]\nlisten = "127.0.0.1:0"\ntoken_env = "ADMIN_TOKEN"\n`);
    super(engine, ['work', '--db', db.address, '--config', file, ...flags], {
      cwd: folder,
      env: { ...process.env, ADMIN_TOKEN: Worker.token, ...env },
    });
    db.own(this);
  }

  static token = 'a-token-for-the-tests-of-brokers';

  logs(pattern) {
    return this.until(() => this.log.match(pattern));
  }

  async adminUrl() {
    return (await this.logs(/admin listening on (http:\S+)\n/))[1];
  }

  async get(path) {
    const headers = { authorization: `Bearer ${Worker.token}` };
    return fetch((await this.adminUrl()) + path, { headers });
  }

  /** What the dashboard is told of that publisher or source. */
  async statusOf(name) {
    return (await (await this.get('/api/brokers')).json()).find((each) => each.name === name);
  }

  /** Waits until it is in that state, and gives its status. */
  reaches(name, state) {
    return this.until(async () => {
      const status = await this.statusOf(name);
      return status?.state === state && status;
    });
  }

  async stop() {
    this.child.kill('SIGTERM');
    assert.equal(await this.ended(), 0);
  }

  async close() {
    this.child.kill('SIGKILL');
    await this.ended();
  }
}
