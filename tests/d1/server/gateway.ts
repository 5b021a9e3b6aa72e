// Runs inside Miniflare, beside its D1 databases. The header `x-binding` chooses one of them.

import example from '../../../examples/d1_worker/worker.js';

interface Query {
  sql: string;
  params?: string[];
}

async function runBatch(db: D1Database, queries: Query[]): Promise<Response> {
  try {
    const statements = queries.map(({ sql, params = [] }) => db.prepare(sql).bind(...params));
    return Response.json({ result: await db.batch(statements) });
  } catch (error) {
    const message = error instanceof Error ? error.message : String(error);
    return Response.json({ error: message.replace(/^D1_ERROR: /, '') });
  }
}

export default {
  async fetch(request, env): Promise<Response> {
    const db = env[request.headers.get('x-binding') ?? ''];
    if (db === undefined) throw new Error('there is no such binding');
    if (new URL(request.url).pathname === '/batch') return runBatch(db, await request.json());
    return example.fetch(request, { DB: db });
  },
} satisfies ExportedHandler<Record<string, D1Database>>;
