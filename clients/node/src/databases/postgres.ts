import { Pool, type PoolClient, type PoolConfig } from 'pg';
import type { Statement } from '../engine/protocol.js';
import type { Connection } from '../options.js';
import type { Database, Held } from './database.js';
import { overlay, type Loan } from './loan.js';

const ignore = () => undefined;
const prepared = new WeakMap<PoolClient, Set<string>>();

class HeldClient implements Held {
  isLost = false;
  private isReleased = false;
  private isInTransaction = false;
  private readonly lose = () => (this.isLost = true);

  constructor(private readonly client: PoolClient) {
    client.on('error', this.lose);
  }

  begin(statements: Statement[]): Promise<string[]> {
    return this.run([['BEGIN'], ...statements]);
  }

  async run(statements: Statement[]): Promise<string[]> {
    if (this.isReleased) throw new Error('the connection was closed');
    this.isInTransaction = true;
    const known = prepared.get(this.client) as Set<string>;
    const isNew = (sql: string) => !known.has(sql) && known.add(sql);
    const texts = statements.map(([sql]) => sql).filter((s) => !/^PREPARE/.test(s) || isNew(s));
    const results = [await this.client.query(texts.join(';'))].flat();
    this.isInTransaction = this.client.getTransactionStatus() !== 'I';
    return results.at(-1)?.rows.map((row) => String(Object.values(row)[0])) ?? [];
  }

  lend(loan: Loan): Connection {
    const { client } = this;
    const query = (...args: unknown[]) => {
      const first = args[0] as { text?: string; handleError?: () => void } | undefined;
      const sql = String(first?.text ?? first);
      const send = (): unknown => {
        loan.check(sql, client.getTransactionStatus() !== 'I');
        return Reflect.apply(client.query, client, args);
      };
      if (loan.absorbs(sql)) return Promise.resolve({ rows: [] });
      // One at a time, as each may end the transaction. After an error, the server says whether it
      // has only with its next answer.
      const result = (loan.idle ?? Promise.resolve()).then(send);
      loan.idle = result.catch(() => (loan.isOver ? undefined : client.query('').catch(ignore)));
      // A cursor and a callback take their errors themselves.
      const callback = first?.handleError?.bind(first) ?? args.find((a) => typeof a === 'function');
      if (callback) result.catch(callback as () => void);
      return callback ? first : result;
    };
    return overlay(client, { query, release: ignore, end: async () => undefined }) as Connection;
  }

  release(): void {
    if (this.isReleased) return;
    this.isReleased = true;
    this.client.off('error', this.lose).release(this.isLost || this.isInTransaction);
  }
}

export function openPostgres(config: PoolConfig): Database {
  const pool = new Pool({ connectionTimeoutMillis: 30_000, keepAlive: true, ...config });
  // Without listeners, a connection that the server closes would end the process.
  pool.on('error', ignore).on('connect', (it) => prepared.set(it.on('error', ignore), new Set()));
  const take = async () => new HeldClient(await pool.connect());
  const rollback: Statement[] = [['ROLLBACK'], ['SELECT pg_advisory_unlock_all()']];
  return { joinsStatements: true, rollback, take, close: () => void pool.end() };
}
