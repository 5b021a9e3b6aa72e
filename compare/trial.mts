// A trial is one contestant at one workload. Each round runs it once.

export type Store = 'PostgreSQL' | 'SQLite';
export type Peer = 'graphile-worker' | 'pg-boss' | 'plainjob';
export type Contestant = 'Onceward' | 'TypeScript' | Peer;

export interface Trial {
  contestant: Contestant;
  store: Store;
  workload: string;
  events: number;
}

export const stores: Store[] = ['PostgreSQL', 'SQLite'];

/** The workloads in which each is measured. Only graphile-worker is built for a low latency. */
const peers: Record<Peer, { store: Store; workloads: string[] }> = {
  'graphile-worker': { store: 'PostgreSQL', workloads: ['drain', 'effect', 'pinned', 'latency'] },
  'pg-boss': { store: 'PostgreSQL', workloads: ['drain', 'effect', 'pinned', 'effect-batch'] },
  plainjob: { store: 'SQLite', workloads: ['drain', 'effect'] },
};

export const peerNames = Object.keys(peers) as Peer[];
export const peersOn = (store: Store) => peerNames.filter((peer) => peers[peer].store === store);

/** Slow workloads have fewer events, so that a run takes some seconds. */
function usualEvents(contestant: Contestant, store: Store, workload: string): number {
  if (workload.endsWith('latency')) return 150;
  if (contestant === 'plainjob') return 5000;
  if (workload === 'effect' && store === 'PostgreSQL') return 30_000;
  return { append: 2000, inbox: 20_000, webhook: 50_000 }[workload] ?? 100_000;
}

export function trialOf(
  contestant: Contestant,
  store: Store,
  workload: string,
  events = usualEvents(contestant, store, workload),
): Trial {
  return { contestant, store, workload, events };
}

/** None if the peer does not take part in that workload. */
export function peerTrial(peer: Peer, workload: string): Trial | undefined {
  const { store, workloads } = peers[peer];
  return workloads.includes(workload) ? trialOf(peer, store, workload) : undefined;
}

export const peerTrials = (store: Store, workload: string): Trial[] =>
  peersOn(store).flatMap((peer) => peerTrial(peer, workload) ?? []);

export const nameOf = ({ contestant, store, workload, events }: Trial): string =>
  `${workload} of ${events} by ${contestant} on ${store}`;

export const scaled = (events: number, scale: number): number =>
  Math.max(10, Math.round(events * scale));
