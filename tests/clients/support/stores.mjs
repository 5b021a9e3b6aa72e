// The two kinds of database, behind one interface. A statement's values are written `?`.

import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { copyFileSync, mkdtempSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { DatabaseSync } from 'node:sqlite';
import { required } from './program.mjs';
import { until } from './waiting.mjs';

const sqlite = {
  begin: 'BEGIN IMMEDIATE',
  serial: 'INTEGER',

  async create(template) {
    const path = join(mkdtempSync(join(tmpdir(), 'onceward-clients-')), 'app.db');
    if (template) copyFileSync(template, path);
    return path;
  },

  drop: async (path) => rmSync(dirname(path), { recursive: true }),

  async connect(path) {
    const db = new DatabaseSync(path);
    // SQLite's own wait for a lock would keep this process from reading what its children write.
    const query = (sql, ...values) =>
      until(() => {
        try {
          const rows = db.prepare(sql).all(...values);
          return rows.map((row) => ({ ...row }));
        } catch (error) {
          if (error.errcode % 256 === 5) return false;
          throw Object.assign(error, { code: String(error.errcode) });
        }
      });
    await query('PRAGMA wal_autocheckpoint = 0');
    await query('PRAGMA synchronous = OFF');
    return { query, close: async () => db.close() };
  },
};

const nameIn = (url) => new URL(url).pathname.slice(1);

async function administer(sql) {
  const connection = await postgres.connect(required('ONCEWARD_TEST_POSTGRES'));
  await connection.query(sql).finally(connection.close);
}

const postgres = {
  begin: 'BEGIN',
  serial: 'serial',

  async create(template) {
    const url = new URL(required('ONCEWARD_TEST_POSTGRES'));
    url.pathname = `clients_${randomUUID().replaceAll('-', '')}`;
    const from = template ? nameIn(template) : 'template0';
    await administer(`CREATE DATABASE ${nameIn(url)} TEMPLATE ${from}`);
    return url.href;
  },

  drop: (url) => administer(`DROP DATABASE ${nameIn(url)} WITH (FORCE)`),

  async connect(url) {
    const pg = createRequire(new URL('../../../clients/node/', import.meta.url))('pg');
    pg.types.setTypeParser(pg.types.builtins.INT8, Number);
    const client = new pg.Client(url);
    await client.connect();
    const query = async (sql, ...values) => {
      let count = 0;
      const text = values.length > 0 ? sql.replaceAll('?', () => `$${++count}`) : sql;
      return (await client.query(text, values)).rows;
    };
    return { query, close: () => client.end() };
  },
};

export const store = { sqlite, postgres }[required('ONCEWARD_TEST_STORE')];
assert.ok(store, 'ONCEWARD_TEST_STORE must be sqlite or postgres');
export const isPostgres = store === postgres;
