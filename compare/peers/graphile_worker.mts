import { Logger, makeWorkerUtils, run } from 'graphile-worker';
import { batchJobs, queueName, type OpenPeer, type Sample } from './peer.mts';
import { openPool, postgresStore } from './postgres.mts';

// By default it logs a line for each job.
const logger = new Logger(() => (level, message) => {
  if (level === 'error') console.error(message);
});

// By default it fetches and completes one job at a time.
const inBatches = {
  localQueue: { size: batchJobs },
  completeJobBatchDelay: 0,
  failJobBatchDelay: 0,
};

export const open: OpenPeer = async (db, concurrency) => {
  const pgPool = openPool(db, concurrency);
  const producer = await makeWorkerUtils({ pgPool, logger });
  await producer.migrate();
  return {
    store: await postgresStore(pgPool),
    add: (job) => producer.addJob(queueName, job),
    addAll: (jobs) => producer.addJobs(jobs.map((payload) => ({ identifier: queueName, payload }))),
    work: (handler) =>
      run({
        pgPool,
        logger,
        concurrency,
        preset: { worker: inBatches },
        taskList: { [queueName]: (payload) => handler(payload as Sample) },
        crontab: '',
        noHandleSignals: true,
      }),
    busySql: 'SELECT EXISTS (SELECT FROM graphile_worker._private_jobs)::int',
  };
};
