import { after, before, beforeEach, describe, it } from 'node:test';
import { Database } from './database.mjs';
import { Subject } from './subject.mjs';

/**
 * Cases that run one after another on one subject, as an engine takes long to start. `define` gets a
 * function like `it`, which also takes a handler. Each case has that under a subscriber and tag of
 * its own, and starts with no effects.
 */
export function describeWithSubject(title, define, options = {}) {
  describe(title, () => {
    const handlers = [];
    let db, subject;
    before(async () => {
      db = await Database.create();
      subject = new Subject(db, handlers, { options });
    });
    beforeEach(() => db.query('DELETE FROM effects'));
    after(() => db.close());

    define((name, { on_dead, ...handler }, body) => {
      const tag = `case${handlers.length}`;
      const subscriber = `test.${tag}`;
      const terms = { subscriber, tags: [tag, `${tag}.*`] };
      handlers.push({ ...terms, ...handler });
      if (on_dead) handlers.push({ ...terms, kind: 'adds', on_dead });

      const sendAll = (events) =>
        db.append(
          ...events.map(({ plans, key, group, headers }) => {
            return { tag, payload: { plans }, key, group, headers };
          }),
        );
      const send = async (...plans) => (await sendAll([{ plans }]))[0];
      it(name, async () => {
        const work = body({ db, subject, subscriber, tag, send, sendAll });
        await Promise.race([work, subject.failure]);
      });
    });
  });
}
