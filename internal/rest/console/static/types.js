// What the console reads of the REST API. The names are those of openapi.yaml.

/**
 * @typedef {{name?: string, role: string, namespace: string}} Grant
 * @typedef {{active: boolean, until?: string}} DryRun
 *
 * @typedef {{limit?: number, unlimited?: boolean, burst?: number, period_ms?: number}} Patch
 * @typedef {Patch & {name: string, algorithm?: string, per?: string, calendar?: string, time_zone?: string, unit?: string,
 *   penalty_ms?: number, dry_run?: boolean}} Limit
 * @typedef {{name: string, limits: Limit[], plans?: Record<string, Record<string, Patch>>, dry_run?: boolean, meter?: boolean,
 *   source?: string, etag?: string}} Policy
 * @typedef {{tenants: number, refused_before: number, refused_after: number, newly_refused: number, names: string[], partial?: boolean}} PolicyImpact
 * @typedef {Patch & {policy: string, name: string, expires?: string}} Override
 * @typedef {{name?: string, plan?: string, overrides?: Override[], blocked?: boolean, exempt?: boolean, source?: string, etag?: string}} Tenant
 *
 * @typedef {{name: string, algorithm: string, limit: number, period_ms: number, unit?: string,
 *   used: number, capacity: number, remaining: number, retry_after_ms: number, reset_ms: number, exceeded: boolean,
 *   unlimited?: boolean, penalty_left_ms?: number}} LimitUsage
 * @typedef {{limits: LimitUsage[]}} Usage
 * @typedef {{tenant: string, policy: string, plan?: string, blocked: boolean, exempt: boolean, limit: LimitUsage}} TenantUsage
 * @typedef {{start: string, allowed: number, refused: number, would_refuse: number}} Minute
 * @typedef {{tenant?: string, caller?: string, address?: string}} Subject
 * @typedef {Subject & {time: string, since: string, times: number, cost?: number, policy: string, limit?: string, outcome: string}} Refusal
 * @typedef {{callers: (Subject & {limit: LimitUsage})[], total: number}} CallerRanking
 * @typedef {{name: string, in_catalog: boolean, plan?: string, blocked: boolean, exempt: boolean}} FoundTenant
 * @typedef {{id: string, name: string, caller: string, scopes: string[], prefix?: string, created: string, expires?: string, last_used?: string}} APIKey
 * @typedef {{day: string, policy: string, unit: string, amount: number}} MeterRow
 *
 * @typedef {{status: number, headers?: Record<string, string[]>, body?: string, encoding?: string}} StoredResponse
 * @typedef {{response?: StoredResponse, response_too_large?: boolean, value?: string, encoding?: string,
 *   unzipped?: {body: string, truncated?: boolean}}} Stored
 * @typedef {{key: string, client_key?: string, tenant?: string, caller?: string, state: "pending" | "completed" | "unknown",
 *   attempt: number, on_unknown: string, began: string, locked_until?: string, expires?: string, status?: number,
 *   attempt_id: string, method?: string, path?: string, database?: string, size: number, stored?: Stored,
 *   response_too_large?: boolean, settled_for_ms?: number}} ReplayRecord
 * @typedef {{key: string, state: "fresh" | "stale" | "kept", filling: boolean, tags?: string[], size: number,
 *   fresh_until?: string, expires?: string, url?: string, tenant?: string, caller?: string, vary?: string[],
 *   variant?: string[], status?: number, pass?: boolean, stored?: Stored}} CachedEntry
 *
 * @typedef {{name: string, ready: number, delayed: number, running: number, dead: number}} Queue
 * @typedef {{id: string, job_id: string, attempts: number, died: string, reason: string, payload?: string, encoding?: string}} DeadLetter
 *
 * @typedef {{line: number, path: string, methods?: string[], host?: string, upstream?: string, tenant?: string, token?: string,
 *   api_key?: string, policies?: string[], usage?: string[], idempotency?: boolean, cache?: boolean}} Route
 *
 * @typedef {{name: string, state: string, used_bytes: number, bound_bytes: number, refused_full: number, refused_over_share: number}} Pool
 * @typedef {object} Stats
 * @property {Pool[]} pools
 * @property {number} uptime_ms
 * @property {boolean} healthy
 * @property {{allowed: number, refused: number, would_refuse: number}} checks
 * @property {{acquired: number, replayed: number}} claims
 * @property {{hits: number, loads_saved: number, loads: number}} cache
 * @property {{name: string, connections: number, latency_counts: number[]}[]} doors
 * @property {number[]} latency_bounds_us
 * @property {{keys: number, memory_bytes: number, max_memory_bytes: number, disk_bytes: number, durable: boolean,
 *   waiters: number, evictions: number}} [store]
 */

/**
 * The reply of each route that the console reads, by its path.
 *
 * @typedef {{
 *   "v1/stats": Stats,
 *   "v1/routes": {routes: Route[]},
 *   "v1/usage": {tenants: TenantUsage[], total: number, partial?: boolean},
 *   "v1/tenants": {tenants: FoundTenant[], next?: string, partial?: boolean},
 *   "v1/refusals": {refusals: Refusal[], total: number},
 *   "v1/idempotency/records": {records: ReplayRecord[], next?: string},
 *   "v1/idempotency/record": ReplayRecord,
 *   "v1/cache/entries": {entries: CachedEntry[], next?: string},
 *   "v1/cache/entry": CachedEntry,
 *   "v1/queues": {queues: Queue[], next?: string},
 *   "v1/queues/{}/dead": {letters: DeadLetter[], next?: string},
 *   "v1/policies/{}/usage": Usage,
 *   "v1/policies/{}/history": {minutes: Minute[], partial?: boolean},
 *   "v1/policies/{}/callers": CallerRanking,
 *   "v1/admin/policies": {policies: Policy[], next?: string},
 *   "v1/admin/tenants/{}": Tenant,
 *   "v1/admin/tenants/{}/api-keys": {keys: APIKey[], next?: string},
 *   "v1/admin/meters": {meters: MeterRow[], next?: string},
 *   "v1/admin/dry-run": DryRun,
 *   "v1/admin/namespaces": {namespaces: string[]},
 *   "v1/whoami": Grant,
 *   "readyz": {status: string},
 * }} Replies
 */

export {};
