import pg from 'pg';
import { effectTables, type Store } from './peer.mts';

const addReceipt = {
  name: 'add_receipt',
  text: 'INSERT INTO receipts (id, created_at_ms) VALUES ($1, $2) ON CONFLICT DO NOTHING',
};

const increment = {
  name: 'increment',
  text: 'UPDATE counters SET total = total + 1 WHERE org_id = $1',
};

// Unlike an UPDATE, the upsert locks its rows in order, so that two batches cannot deadlock.
const countBatch = {
  name: 'count_batch',
  text: `
    WITH received AS (
      INSERT INTO receipts (id, created_at_ms) SELECT unnest($1::text[]), $3
      ON CONFLICT DO NOTHING RETURNING id)
    INSERT INTO counters (org_id, total)
    SELECT org_id, count(*) FROM unnest($1::text[], $2::int[]) AS job (id, org_id)
    JOIN received USING (id) GROUP BY org_id ORDER BY org_id
    ON CONFLICT (org_id) DO UPDATE SET total = counters.total + excluded.total`,
};

/** With a connection for each handler, and one for the queue. */
export function openPool(db: string, concurrency: number): pg.Pool {
  const raise = (error: Error) => {
    throw error;
  };
  return new pg.Pool({ connectionString: db, max: concurrency + 1 })
    .on('error', raise)
    .on('connect', (client) => client.on('error', raise));
}

export async function postgresStore(pool: pg.Pool): Promise<Store> {
  await pool.query(effectTables);
  return {
    async number(text) {
      return Number((await pool.query({ text, rowMode: 'array' })).rows[0]?.[0]);
    },

    async tidy() {
      await pool.query('ANALYZE');
      await pool.query('CHECKPOINT');
    },

    // A failure ends the process, so there is nothing to roll back.
    async count({ id, org_id }) {
      const tx = await pool.connect();
      await tx.query('BEGIN');
      const { rowCount } = await tx.query(addReceipt, [id, Date.now()]);
      if (rowCount) await tx.query(increment, [org_id]);
      await tx.query('COMMIT');
      tx.release();
    },

    async countAll(jobs) {
      const columns = [jobs.map((job) => job.id), jobs.map((job) => job.org_id)];
      await pool.query(countBatch, [...columns, Date.now()]);
    },

    async pinSnapshot() {
      const reader = new pg.Client(pool.options.connectionString);
      await reader.connect();
      await reader.query('BEGIN ISOLATION LEVEL REPEATABLE READ');
      await reader.query('SELECT pg_current_xact_id()');
    },
  };
}
