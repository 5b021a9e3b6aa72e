// A database, workers on it, and Chromium. The test's arguments are the path of `onceward` and,
// for PostgreSQL, the URL of an empty database.

import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { chromium } from 'playwright-core';

const [program, postgres] = process.argv.slice(2);
/** The bound on every wait. Only a failing test reaches it. */
const patienceMs = 60_000;

/**
 * Repeats `check` until it stops throwing.
 * @template T
 * @param {() => T} check
 * @returns {Promise<Awaited<T>>}
 */
export async function eventually(check) {
  const deadline = performance.now() + patienceMs;
  for (;;) {
    try {
      return await check();
    } catch (error) {
      if (performance.now() > deadline) throw error;
      await pause(25);
    }
  }
}

/**
 * @param {string} url
 * @param {string} statement
 */
function psql(url, statement) {
  const options = ['--no-psqlrc', '-qAt', url, '-c', statement];
  return execFileSync('psql', options, { encoding: 'utf8' }).trim();
}

export class Outbox {
  directory = mkdtempSync(join(tmpdir(), 'onceward-dashboard-'));
  db = postgres ?? join(this.directory, 'outbox.db');
  /** @type {{log: string, stop: () => Promise<void>}[]} */
  workers = [];

  /** @param {string[]} words */
  run(...words) {
    return execFileSync(program, [...words, '--db', this.db], { encoding: 'utf8' }).trim();
  }

  /** @param {string} statement */
  sql(statement) {
    if (postgres) return psql(postgres, statement);
    const options = ['-cmd', `.timeout ${patienceMs}`, this.db, statement];
    return execFileSync('sqlite3', options, { encoding: 'utf8' }).trim();
  }

  /** Takes the database from its workers, and gives the function that brings it back. */
  cutOff() {
    if (!postgres) {
      renameSync(this.db, `${this.db}.away`);
      return () => renameSync(`${this.db}.away`, this.db);
    }
    const name = this.sql('SELECT current_database()');
    const server = process.env.ONCEWARD_TEST_POSTGRES ?? assert.fail('use scripts/with-postgres');
    psql(server, `ALTER DATABASE ${name} ALLOW_CONNECTIONS false`);
    psql(
      server,
      `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '${name}'`,
    );
    return () => void psql(server, `ALTER DATABASE ${name} ALLOW_CONNECTIONS true`);
  }

  /**
   * Adds dead letters with the payloads 1 to `count`, and gives their ids in that order.
   * @param {number} count
   * @param {{subscriber?: string, tag?: string, key?: string, error?: string}} columns In a key,
   *   `#` stands for the payload.
   */
  addDeadLetters(count, { subscriber = 'crm', tag = 'paid', key, error = 'refused' } = {}) {
    const keyed = key ? `replace('${key}', '#', CAST(i AS text))` : 'NULL';
    return this.sql(
      `WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ${count})
      INSERT INTO outbox_events
        (event_tag, ordering_key, last_error, payload, subscriber, attempts, failed_at)
      SELECT '${tag}', ${keyed}, '${error}', CAST(i AS text), '${subscriber}', 1, 1 FROM n
      RETURNING id`,
    ).split('\n');
  }

  /** @param {string} condition */
  rows(condition) {
    return Number(this.sql(`SELECT count(*) FROM outbox_events WHERE ${condition}`));
  }

  /**
   * Gives each due event one attempt.
   * @param {string} config
   */
  workOnce(config) {
    const file = join(this.directory, 'once.toml');
    writeFileSync(file, `[log]\nlevel = "error"\n${config}`);
    this.run('work', '--once', '--config', file);
  }

  /**
   * @param {string} config
   * @param {Record<string, string>} env
   */
  work(config, env = {}) {
    const file = join(this.directory, `worker-${this.workers.length}.toml`);
    writeFileSync(file, config);
    const child = spawn(program, ['work', '--config', file, '--db', this.db], {
      env: { ...process.env, STATE_DIRECTORY: this.directory, ...env },
      stdio: ['ignore', 'ignore', 'pipe'],
    });
    const ended = once(child, 'close');
    const worker = {
      log: '',
      freeze: () => child.kill('SIGSTOP'),
      thaw: () => child.kill('SIGCONT'),
      async stop() {
        worker.thaw();
        child.kill();
        assert.deepEqual(await ended, [0, null], worker.log);
      },
    };
    child.stderr.on('data', (text) => (worker.log += text));
    this.workers.push(worker);
    return worker;
  }

  /**
   * Starts a worker that has only `[admin]`. Its `link` signs in with the token that it made, if it
   * was given none.
   * @param {{token?: string}} options
   */
  async admin({ token } = {}) {
    const config = `[admin]\nlisten = '127.0.0.1:0'\n${token ? "token_env = 'TOKEN'" : ''}`;
    const worker = this.work(config, { TOKEN: token ?? '' });
    await eventually(() => assert.match(worker.log, /working until/));
    const url = `${/http:\S+/.exec(worker.log)}/`;
    const [, file] = /the admin token is in (.+)/.exec(worker.log) ?? [];
    const link = file ? `${url}#token=${readFileSync(file, 'utf8').trim()}` : url;
    return { url, link, stop: worker.stop, freeze: worker.freeze, thaw: worker.thaw };
  }

  async close() {
    await Promise.all(this.workers.map((worker) => worker.stop()));
    rmSync(this.directory, { recursive: true });
    // The next scene gets the same database.
    if (postgres)
      this.sql('SET client_min_messages = error; DROP SCHEMA public CASCADE; CREATE SCHEMA public');
  }
}

/**
 * Starts a worker that has only `[admin]`, and signs the scene's tab in to it.
 * @param {Pick<Scene, 'outbox' | 'page'>} scene
 */
export async function signedIn({ outbox, page }) {
  const admin = await outbox.admin();
  await page.goto(admin.link);
  await page.getByRole('button', { name: 'Sign out' }).waitFor();
  await page.goto('about:blank');
  return admin;
}

export function launchChromium() {
  const folders = (process.env.PATH ?? '').split(delimiter);
  const executablePath = folders.map((folder) => join(folder, 'chromium')).find(existsSync);
  assert.ok(executablePath, 'chromium is not on PATH; scripts/test installs it');
  // Playwright itself turns off updates, sync and the other background traffic.
  const args = [
    '--disable-gpu',
    '--disable-quic',
    '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1',
  ];
  return chromium.launch({ executablePath, args });
}

/**
 * @typedef {object} Scene
 * @property {Outbox} outbox
 * @property {import('playwright-core').Page} page
 * @property {string[]} complaints Console errors and the like. The test fails if any is left.
 */

/**
 * @param {Pick<import('playwright-core').Browser, 'newPage'>} browser Or one of its contexts.
 * @param {import('playwright-core').BrowserContextOptions} options
 * @param {(scene: Scene) => Promise<void>} play
 */
export async function inScene(browser, options, play) {
  const outbox = new Outbox();
  const page = await browser.newPage(options);
  /** @type {string[]} */
  const complaints = [];
  page.setDefaultTimeout(patienceMs);
  page.on('pageerror', (error) => complaints.push(String(error)));
  page.on('console', (message) => message.type() === 'error' && complaints.push(message.text()));
  try {
    await play({ outbox, page, complaints });
    assert.deepEqual(complaints, []);
  } catch (error) {
    console.error(await page.innerText('body'), complaints, outbox.workers);
    throw error;
  } finally {
    await page.close();
    await outbox.close();
  }
}

/**
 * For a test that provokes refusals, each of which the browser reports on its console.
 * @template {Scene} Played
 * @param {(scene: Played) => Promise<void>} play
 */
export function withRefusals(play) {
  return async (/** @type {Played} */ scene) => {
    await play(scene);
    for (const complaint of scene.complaints.splice(0)) {
      assert.match(complaint, /^Failed to load resource/);
    }
  };
}

/**
 * Waits until the element's text matches.
 * @param {import('playwright-core').Locator} locator
 * @param {string | RegExp} hasText
 */
export function shows(locator, hasText) {
  return locator.filter({ hasText }).first().waitFor();
}
