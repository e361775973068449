-- The statements of docs/reference/transaction-protocol.md. Durations are milliseconds.

-- name: create
CREATE TABLE IF NOT EXISTS {table} (
    id          bytea PRIMARY KEY,
    service     text NOT NULL DEFAULT '',
    key         text NOT NULL DEFAULT '',
    fingerprint text NOT NULL DEFAULT '',
    credential  text NOT NULL DEFAULT '',
    method      text NOT NULL DEFAULT '',
    path        text NOT NULL DEFAULT '',
    response    bytea,
    published   boolean NOT NULL DEFAULT false,
    created_at  timestamptz NOT NULL DEFAULT now(),
    expires_at  timestamptz NOT NULL
)

-- name: index
CREATE INDEX IF NOT EXISTS penstock_idempotency_due ON {table} (published, expires_at)

-- name: lock_schema
SELECT pg_advisory_xact_lock(8099000886886163307)

-- name: find
SELECT format('%s.%I', relnamespace::regnamespace, relname), oid::bigint FROM pg_class WHERE oid = to_regclass($1::text)

-- name: claim
INSERT INTO {table} (id, expires_at) SELECT $1::bytea, now() + $3::bigint * interval '1 ms'
WHERE pg_try_advisory_xact_lock($2::bigint) AND CASE
  WHEN current_setting('client_connection_check_interval', true) = '0' AND version() LIKE '%linux%'
  THEN set_config('client_connection_check_interval', '500', true) <> '' ELSE true END
ON CONFLICT (id) DO NOTHING RETURNING txid_current()

-- name: save
INSERT INTO {table} AS saved (id, expires_at, service, key, fingerprint, credential, method, path, response)
VALUES (CASE WHEN $2::bigint IN (0, txid_current()) THEN $1::bytea END, now() + $3::bigint * interval '1 ms',
  $4::text, $5::text, $6::text, $7::text, $8::text, $9::text, NULLIF($10::bytea, ''))
ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at, service = excluded.service, key = excluded.key,
  fingerprint = excluded.fingerprint, credential = excluded.credential, method = excluded.method, path = excluded.path,
  response = excluded.response
WHERE saved.response IS NULL

-- name: lookup
SELECT key, fingerprint, credential, method, path, response, (extract(epoch FROM expires_at - now()) * 1000)::bigint
FROM {table} WHERE id = $1::bytea

-- name: expire
DELETE FROM {table} WHERE id = $1::bytea AND expires_at <= now()

-- name: lift
DELETE FROM {table} WHERE id = $1::bytea AND response IS NULL AND published

-- name: keep
UPDATE {table} SET expires_at = now() + $2::bigint * interval '1 ms'
WHERE id = $1::bytea AND expires_at > now() AND expires_at < now() + $2::bigint * interval '1 ms'

-- name: heartbeat
INSERT INTO {table} (id, expires_at) VALUES ($1::bytea, now() + $2::bigint * interval '1 ms')
ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at

-- name: evict
SELECT pg_terminate_backend(a.pid) FROM pg_locks l JOIN pg_stat_activity a ON a.pid = l.pid
WHERE l.locktype = 'advisory' AND l.granted AND l.objsubid = 1 AND (l.classid::bigint << 32 | l.objid::bigint) = $1::bigint
  AND a.datname = current_database() AND a.wait_event_type = 'Client' AND a.state_change < now() - $2::bigint * interval '1 ms'
  AND NOT EXISTS (SELECT FROM {table} WHERE id = $3::bytea AND expires_at > now())

-- name: mark
UPDATE {table} SET published = true WHERE id = ANY (ARRAY(
  SELECT id FROM {table} WHERE id = ANY (string_to_array($1::text, ',')::bytea[]) FOR UPDATE SKIP LOCKED)) AND published IS NOT TRUE

-- name: unpublished
SELECT key, fingerprint, credential, method, path, response, (extract(epoch FROM expires_at - now()) * 1000)::bigint
FROM {table} WHERE NOT published AND expires_at > now() AND service = $1::text AND created_at < now() - interval '3 s'
ORDER BY expires_at LIMIT 64

-- name: sweep
WITH gone AS (DELETE FROM {table} WHERE id = ANY (ARRAY(
  SELECT id FROM {table} WHERE published IN (false, true) AND expires_at <= now() LIMIT 1000 FOR UPDATE SKIP LOCKED)) RETURNING 1)
SELECT count(*) FROM gone
