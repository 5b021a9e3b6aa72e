// Labeling, as a Cloudflare Worker: `POST /orgs/ORG/rules/RULE/activate` activates a rule and
// appends RuleActivated in one batch. Onceward relays the event to Billing; see onceward.toml.

export interface Env {
  DB: D1Database;
}

interface RuleActivated {
  org_id: string;
  rule_id: string;
}

/** Says whether the rule was inactive. Activating an active rule appends nothing. */
async function activate(db: D1Database, event: RuleActivated): Promise<boolean> {
  // A batch cannot branch on a result, so the event goes first and looks at the rule itself.
  const append = db.prepare(`
    INSERT INTO outbox_events (event_tag, payload)
    SELECT 'RuleActivated', ?3 WHERE NOT EXISTS (
      SELECT 1 FROM labeling_rules WHERE org_id = ?1 AND id = ?2 AND active)
    RETURNING id`);
  const change = db.prepare(`
    INSERT INTO labeling_rules (org_id, id, active) VALUES (?1, ?2, true)
    ON CONFLICT DO UPDATE SET active = true`);

  const [appended] = await db.batch([
    append.bind(event.org_id, event.rule_id, JSON.stringify(event)),
    change.bind(event.org_id, event.rule_id),
  ]);
  return appended?.results.length === 1;
}

const route = /^\/orgs\/([\w-]{1,64})\/rules\/([\w-]{1,64})\/activate$/;

export default {
  async fetch(request, env): Promise<Response> {
    const [, org, rule] = route.exec(new URL(request.url).pathname) ?? [];
    if (org === undefined || rule === undefined) {
      return new Response('Not found', { status: 404 });
    }
    if (request.method !== 'POST') {
      return new Response('Use POST', { status: 405, headers: { Allow: 'POST' } });
    }
    const activated = await activate(env.DB, { org_id: org, rule_id: rule });
    return Response.json({ activated });
  },
} satisfies ExportedHandler<Env>;
