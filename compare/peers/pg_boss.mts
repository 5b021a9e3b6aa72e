import { PgBoss } from 'pg-boss';
import { batchJobs, queueName, type Handler, type OpenPeer, type Sample } from './peer.mts';
import { openPool, postgresStore } from './postgres.mts';

// It fetches again at once after a full batch, and otherwise polls as often as it allows.
const settings = {
  batchSize: batchJobs,
  localConcurrency: 4,
  burstWhenBatchFull: true,
  pollingIntervalSeconds: 0.5,
  notifyPollingIntervalSeconds: 0.5,
};

export const open: OpenPeer = async (db, concurrency) => {
  const boss = await new PgBoss({ connectionString: db, useListenNotify: true }).start();
  await boss.createQueue(queueName, { notify: true });
  const workInBatches = (handler: Handler<Sample[]>) =>
    boss.work<Sample>(queueName, settings, async (jobs) => {
      await handler(jobs.map(({ data }) => data));
    });
  return {
    store: await postgresStore(openPool(db, concurrency)),
    add: (job) => boss.send(queueName, job),
    addAll: (jobs) =>
      boss.insert(
        queueName,
        jobs.map((data) => ({ data })),
      ),
    work: (handler) => workInBatches(async (jobs) => void (await Promise.all(jobs.map(handler)))),
    workInBatches,
    busySql: "SELECT EXISTS (SELECT FROM pgboss.job WHERE state < 'completed')::int",
  };
};
