import Database from 'better-sqlite3';
import { better, defineQueue, defineWorker, JobStatus } from 'plainjob';
import { effectTables, queueName, type OpenPeer, type Sample, type Store } from './peer.mts';

const ignore = () => undefined;
const logger = { debug: ignore, info: ignore, warn: console.error, error: console.error };

function sqliteStore(connection: Database.Database): Store {
  connection.exec(effectTables);
  const addReceipt = connection.prepare(
    'INSERT INTO receipts (id, created_at_ms) VALUES (?, ?) ON CONFLICT DO NOTHING',
  );
  const increment = connection.prepare('UPDATE counters SET total = total + 1 WHERE org_id = ?');
  return {
    number: async (sql) => Number(connection.prepare(sql).pluck().get()),
    tidy: async () => void connection.exec('ANALYZE; PRAGMA wal_checkpoint(TRUNCATE)'),
    count: connection.transaction(({ id, org_id }: Sample) => {
      if (addReceipt.run(id, Date.now()).changes) increment.run(org_id);
    }),
  };
}

export const open: OpenPeer = async (db) => {
  const connection = new Database(db);
  const queue = defineQueue({ connection: better(connection), logger });
  // The queue has just set NORMAL, under which a power cut can undo a commit.
  connection.pragma('synchronous = FULL');
  return {
    store: sqliteStore(connection),
    add: async (job) => queue.add(queueName, job),
    addAll: async (jobs) => queue.addMany(queueName, jobs),
    async work(handler) {
      const options = { queue, logger };
      // The promise of `start` is kept only when the worker stops.
      void defineWorker(queueName, ({ data }) => handler(JSON.parse(data)), options).start();
    },
    busySql: `SELECT EXISTS (SELECT 1 FROM plainjob_jobs WHERE status < ${JobStatus.Done})`,
  };
};
