// What the workloads need of another job queue.

export const organisations = 1000;

/** As JSON it has about 200 bytes, and the same members as the payload of `onceward-bench`. */
export interface Sample {
  id: string;
  org_id: number;
  n: number;
  pad: string;
}

// The ids ascend, as Onceward's do. Random ones would make the index of receipts slower.
export const sample = (n: number): Sample => ({
  id: `01900000-0000-7000-8000-${n.toString(16).padStart(12, '0')}`,
  org_id: n % organisations,
  n,
  pad: 'x'.repeat(120),
});

export type Handler<Work> = (work: Work) => void | Promise<void>;

/** The application's side of the queue's database. It has the tables of `effectTables`. */
export interface Store {
  /** The one value that the query gives. */
  number(sql: string): Promise<number>;
  /** Updates the planner's statistics, and writes a checkpoint. */
  tidy(): Promise<void>;
  /** In one transaction, stores a receipt and, if that is new, increments a counter. */
  count: Handler<Sample>;
  countAll?: Handler<Sample[]>;
  /** Holds a snapshot until the process ends. */
  pinSnapshot?: () => Promise<void>;
}

export interface Peer {
  store: Store;
  add(job: Sample): Promise<unknown>;
  addAll(jobs: Sample[]): Promise<unknown>;
  /** Starts a worker, which runs until the process ends. */
  work(handler: Handler<Sample>): Promise<unknown>;
  workInBatches?: (handler: Handler<Sample[]>) => Promise<unknown>;
  /** A query that gives 1 while a job waits or runs, and then 0. */
  busySql: string;
}

/** `concurrency` is how many handlers may use the database at once. */
export type OpenPeer = (db: string, concurrency: number) => Promise<Peer>;

export const queueName = 'samples';
export const batchJobs = 2000;

export const effectTables = `
  CREATE TABLE receipts (id TEXT PRIMARY KEY, created_at_ms BIGINT NOT NULL);
  CREATE TABLE counters (org_id INTEGER PRIMARY KEY, total BIGINT NOT NULL);
  WITH RECURSIVE ids (id) AS (SELECT 0 UNION ALL SELECT id + 1 FROM ids WHERE id + 1 < ${organisations})
  INSERT INTO counters SELECT id, 0 FROM ids`;
