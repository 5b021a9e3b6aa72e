// Gives each run an empty database, on a server and a disk that have nothing left to do.

import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import pg from 'pg';
import type { Store } from './trial.mts';

type Use<Result> = (db: string) => Promise<Result>;

async function query(server: string, sql: string): Promise<pg.QueryResult> {
  const client = new pg.Client(server);
  await client.connect();
  try {
    return await client.query(sql);
  } finally {
    await client.end();
  }
}

export async function postgresVersion(server: string): Promise<string> {
  const { rows } = await query(server, 'SHOW server_version');
  return rows[0].server_version.split(' ')[0];
}

// The files of both stores are in the temporary folder.
const flushDisk = () => execFileSync('sync', ['--file-system', tmpdir()]);

async function withPostgres<Result>(server: string, use: Use<Result>): Promise<Result> {
  await query(server, 'CREATE DATABASE comparison');
  try {
    await query(server, 'CHECKPOINT');
    flushDisk();
    return await use(new URL('/comparison', server).href);
  } finally {
    // This ends the database's autovacuum, and discards its dirty pages.
    await query(server, 'DROP DATABASE comparison WITH (FORCE)');
  }
}

async function withSqlite<Result>(use: Use<Result>): Promise<Result> {
  const folder = mkdtempSync(join(tmpdir(), 'onceward-compare.'));
  try {
    flushDisk();
    return await use(join(folder, 'comparison.db'));
  } finally {
    rmSync(folder, { recursive: true });
  }
}

/** `server` is the URL of a superuser of PostgreSQL. The database is deleted after its `use`. */
export function withEmptyDatabase<Result>(store: Store, server: string, use: Use<Result>) {
  return store === 'PostgreSQL' ? withPostgres(server, use) : withSqlite(use);
}
