openapi: 3.1.0
info:
  title: Penstock
  version: "1"
  summary: Idempotent replay, per-tenant limits and stampede-safe caching for any HTTP service.
  description: |
    Requests and replies are JSON. A decision, a refusal included, is a 200. An error is an
    RFC 9457 problem, and a 4xx changes nothing.

    A request body is one JSON object of at most 24 MiB, sent as `application/json`. Unknown and
    repeated members, unknown query parameters and trailing bytes are refused. Durations are whole
    milliseconds. Bodies and values are UTF-8 text unless `"encoding": "base64"` stands beside them.
    Clients take the names `.` and `..` in a path for directories, so write `-` there and add `segment=..` to the query.

    The `x-role` of an operation is the least role that may call it. `admin` includes `app`, which
    includes `read` and `gateway`. A server without access keys needs none.
servers:
  - url: "{scheme}://{address}"
    description: The HTTP port of `penstock serve`.
    variables:
      scheme: {default: http, enum: [http, https]}
      address: {default: "127.0.0.1:8379"}
security:
  - accessKey: []
tags:
  - {name: Limits, description: "One limit on one key, stated by the caller."}
  - {name: Policies, description: "Named sets of limits, stated on the server and charged all or none."}
  - {name: Idempotency, description: Run an operation at most once and replay its response.}
  - {name: Cache, description: Values that one caller at a time rebuilds.}
  - {name: Leases, description: Locks and semaphores that expire unless renewed.}
  - {name: Jobs, description: "Queues of jobs for Go and .NET workers, and their dead letters."}
  - {name: Revocation, description: JSON Web Tokens that must no longer be accepted.}
  - {name: API keys, description: "The keys that your customers send to your API, in one namespace."}
  - {name: Catalog, description: The policies and tenants of the whole server.}
  - {name: Server, description: "Health, identity, counters and backups."}
  - {name: Gateway, description: "Checks for nginx, Traefik, Caddy and Envoy, driven by the routes of the config file."}
  - {name: Routes, description: "The routes of the config file, which the proxy and gateway checks go by."}
  - {name: Access keys, description: The secrets that your services and operators send to this server.}

paths:
  /v1/limits/check:
    post:
      operationId: checkLimit
      tags: [Limits]
      x-role: app
      summary: Check one limit on a key
      description: >-
        Charges the key if it has room. A refusal is a 200 with `allowed` false, and costs nothing.
        The key is the one that the RESP command LIMIT takes, and keeps its algorithm while it
        lives.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/LimitCheck"}
            example: {key: "login:ada", limit: 5, period_ms: 60000}
      responses:
        "200":
          description: The decision.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/LimitDecision"}
        "409": {$ref: "#/components/responses/WrongType"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/policies/{policy}/check:
    post:
      operationId: checkPolicy
      tags: [Policies]
      x-role: app
      summary: Check a policy
      description: >-
        Charges every limit of the policy and of those in `also`, or none if one refuses. A refusal is a 200 with `allowed`
        false. Release a `permit` when the request ends, whatever the outcome.
      parameters:
        - $ref: "#/components/parameters/PolicyName"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/PolicyCheck"}
            example: {tenant: acme, caller: ada, units: {tokens: 800}}
      responses:
        "200":
          description: The decision.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/PolicyDecision"}
        "404": {$ref: "#/components/responses/NotFound"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/policies/{policy}/adjust:
    post:
      operationId: adjustPolicy
      tags: [Policies]
      x-role: app
      summary: Correct an earlier charge
      description: >-
        Adds signed amounts to the usage, as when an estimate was charged first. It never refuses:
        usage may pass the limit as a debt, and never falls below zero.
      parameters:
        - $ref: "#/components/parameters/PolicyName"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/PolicyAdjustment"}
            example: {tenant: acme, units: {tokens: -250}, charge_id: req-81}
      responses:
        "204":
          description: Corrected.
        "404": {$ref: "#/components/responses/NotFound"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/policies/{policy}/renew:
    post:
      operationId: renewPermit
      tags: [Policies]
      x-role: app
      x-example-input: {replaces: "1798196400000001", from: checkPolicy, field: permit}
      summary: Renew a permit
      description: >-
        Restarts the life of a permit in the concurrency limits of the policy.
      parameters:
        - $ref: "#/components/parameters/PolicyName"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/PermitRef"}
            example: {tenant: acme, permit: "1798196400000001"}
      responses:
        "204":
          description: Renewed.
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/NotOwner"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/policies/{policy}/release:
    post:
      operationId: releasePermit
      tags: [Policies]
      x-role: app
      x-example-input: {replaces: "1798196400000001", from: checkPolicy, field: permit}
      summary: Release a permit
      description: >-
        Frees a permit in the concurrency limits of the policy.
      parameters:
        - $ref: "#/components/parameters/PolicyName"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/PermitRef"}
            example: {tenant: acme, permit: "1798196400000001"}
      responses:
        "204":
          description: Released.
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/NotOwner"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/policies/{policy}/usage:
    get:
      operationId: getUsage
      tags: [Policies]
      x-role: read
      summary: Read usage
      description: >-
        Shows what a tenant has spent, and the totals of closed calendar periods. It spends nothing.
        Give `tenant` or `address`. To a `read` key, a tenant that it may not read looks like one
        that the catalog does not know.
      parameters:
        - $ref: "#/components/parameters/PolicyName"
        - $ref: "#/components/parameters/TenantQuery"
        - $ref: "#/components/parameters/CallerQuery"
        - $ref: "#/components/parameters/AddressQuery"
        - $ref: "#/components/parameters/Namespace"
      responses:
        "200":
          description: The usage.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Usage"}
        "404": {$ref: "#/components/responses/NotFound"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/policies/{policy}/callers:
    get:
      operationId: listCallers
      tags: [Policies]
      x-role: read
      summary: List a tenant's callers nearest their limits
      description: >-
        Ranks the callers that have spent anything by how much of their tightest limit per caller is
        used. It looks at every key of the namespace.
      parameters:
        - $ref: "#/components/parameters/PolicyName"
        - {name: tenant, in: query, required: true, description: A customer of your API., schema: {type: string}, example: acme}
        - $ref: "#/components/parameters/PageSize"
        - $ref: "#/components/parameters/Namespace"
      responses:
        "200":
          description: One row for each caller.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/CallerRanking"}
        "404": {$ref: "#/components/responses/NotFound"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/policies/{policy}/history:
    get:
      operationId: getHistory
      tags: [Policies]
      x-role: read
      summary: Read decisions by minute
      description: >-
        Counts the decisions of the last 24 hours for one tenant or, without one, for the whole
        policy.
      parameters:
        - $ref: "#/components/parameters/PolicyName"
        - $ref: "#/components/parameters/TenantQuery"
        - $ref: "#/components/parameters/From"
        - $ref: "#/components/parameters/To"
        - $ref: "#/components/parameters/Namespace"
      responses:
        "200":
          description: The minutes that had decisions.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/History"}
        "404": {$ref: "#/components/responses/NotFound"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/policies/{policy}/reset:
    post:
      operationId: resetUsage
      tags: [Policies]
      x-role: admin
      summary: Reset usage
      description: >-
        Gives a tenant its allowance back, in the namespace of the access key.
      parameters:
        - $ref: "#/components/parameters/PolicyName"
        - $ref: "#/components/parameters/Namespace"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/UsageReset"}
            example: {tenant: acme, limits: [monthly]}
      responses:
        "204":
          description: Reset.
        "404": {$ref: "#/components/responses/NotFound"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/admin/tenants/{tenant}/credits:
    post:
      operationId: addCredit
      tags: [Policies]
      x-role: admin
      summary: Add to a prepaid balance
      description: >-
        Adds once for each `id`, however late a repeat comes. The same `id` with another amount is refused.
      parameters:
        - $ref: "#/components/parameters/TenantName"
        - $ref: "#/components/parameters/Namespace"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Credit"}
            example: {policy: prepaid, name: credit, amount: 100000, id: invoice-17}
      responses:
        "200":
          description: The credit is stored durably.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Credited"}
              example: {balance: 100000, duplicate: false}
        "404": {$ref: "#/components/responses/NotFound"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/tenants:
    get:
      operationId: findTenants
      tags: [Policies]
      x-role: read
      summary: Find tenants
      description: >-
        Lists, in the order of their names, the tenants with a counter, balance, meter or history in the
        namespace, and the others in the catalog that the key may read. It looks at every key of the namespace.
      parameters:
        - {name: search, in: query, description: "Part of the name, in any case.", schema: {type: string}, example: ACM}
        - $ref: "#/components/parameters/After"
        - $ref: "#/components/parameters/PageSize"
        - $ref: "#/components/parameters/Namespace"
      responses:
        "200":
          description: One page.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/FoundTenantPage"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/usage:
    get:
      operationId: listUsage
      tags: [Policies]
      x-role: read
      summary: List the tenants nearest their limits
      description: >-
        Ranks the tenants that were checked in this hour of the clock or the one before by how much
        of their tightest limit is used. Limits per caller, limits shared by all and inline limits
        do not count.
      parameters:
        - {name: policy, in: query, description: "Only this policy.", schema: {type: string}}
        - $ref: "#/components/parameters/PageSize"
        - $ref: "#/components/parameters/Namespace"
      responses:
        "200":
          description: One row for each tenant and policy.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/UsageRanking"}
        "404": {$ref: "#/components/responses/NotFound"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/refusals:
    get:
      operationId: listRefusals
      tags: [Policies]
      x-role: read
      summary: List recent refusals
      description: >-
        Shows the latest refusals by policies in the namespace on this node, and the limit behind each.
        Those that differ only in time and cost are counted in one row.
      parameters:
        - {name: policy, in: query, description: Only this policy., schema: {type: string}}
        - {name: tenant, in: query, description: Only this tenant., schema: {type: string}}
        - {name: caller, in: query, description: Only this caller., schema: {type: string}}
        - {name: address, in: query, description: Only this address., schema: {type: string}}
        - {name: page_size, in: query, description: The most rows., schema: {type: integer, minimum: 1, maximum: 1000, default: 1000}, x-go-type-skip-optional-pointer: false}
        - $ref: "#/components/parameters/Namespace"
      responses:
        "200":
          description: The refusals.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Refusals"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/idempotency/begin:
    post:
      operationId: beginOperation
      tags: [Idempotency]
      x-role: app
      summary: Claim a key
      description: >-
        Claims the key for one run of an operation, or says what became of an earlier claim. Whoever
        gets `acquired` runs the operation, then completes or aborts.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Begin"}
            example: {key: "order:42", fingerprint: 9f2c41, wait_ms: 2000}
      responses:
        "200":
          description: The state of the key.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Claim"}
        "409": {$ref: "#/components/responses/WrongType"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/idempotency/complete:
    post:
      operationId: completeOperation
      tags: [Idempotency]
      x-role: app
      x-example-input: {replaces: "1798196400000001", from: beginOperation, field: token}
      summary: Store the response
      description: >-
        Stores the response that every retry gets. Repeating it with the same response succeeds.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Completion"}
            example:
              key: "order:43"
              token: "1798196400000001"
              response: {status: 201, headers: {Content-Type: [application/json]}, body: '{"id":42}'}
      responses:
        "204":
          description: Stored.
        "409": {$ref: "#/components/responses/NotOwner"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/idempotency/renew:
    post:
      operationId: renewOperation
      tags: [Idempotency]
      x-role: app
      x-example-input: {replaces: "1798196400000001", from: beginOperation, field: token}
      summary: Renew the lock
      description: >-
        Restarts the lock of a running operation, so that its outcome does not count as unknown.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/OperationRef"}
            example: {key: "order:44", token: "1798196400000001"}
      responses:
        "204":
          description: Renewed.
        "409": {$ref: "#/components/responses/NotOwner"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/idempotency/abort:
    post:
      operationId: abortOperation
      tags: [Idempotency]
      x-role: app
      x-example-input: {replaces: "1798196400000001", from: beginOperation, field: token}
      summary: Abort an attempt that had no effect
      description: >-
        Puts the key back as it was before this attempt: free after a first one, unknown after a
        takeover.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/OperationRef"}
            example: {key: "order:45", token: "1798196400000001"}
      responses:
        "204":
          description: Aborted.
        "409": {$ref: "#/components/responses/NotOwner"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/idempotency/abandon:
    post:
      operationId: abandonOperation
      tags: [Idempotency]
      x-role: app
      x-example-input: {replaces: "1798196400000001", from: beginOperation, field: token}
      summary: Give up with an unknown outcome
      description: >-
        Marks the outcome as unknown at once, as if the lock had expired.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/OperationRef"}
            example: {key: "order:46", token: "1798196400000001"}
      responses:
        "204":
          description: Abandoned.
        "409": {$ref: "#/components/responses/NotOwner"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/idempotency/settle:
    post:
      operationId: settleOperation
      tags: [Idempotency]
      x-role: app
      x-example-input: {replaces: "1798196400000001", from: listRecords, field: records.0.attempt_id}
      summary: Settle an unknown outcome
      description: >-
        Gives an unknown outcome this response or, without one, frees the key for another run. The
        silent owner loses the key either way. `attempt_id` comes from the record that was looked at,
        and the call is refused if the key has had another attempt since. With `completed`, an admin
        frees a key that already has its response.
      parameters:
        - $ref: "#/components/parameters/Namespace"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Settlement"}
            example: {tenant: acme, caller: ann, key: pay-42, attempt_id: "1798196400000001", response: {status: 201, body: charged}}
      responses:
        "204":
          description: Settled.
        "409": {$ref: "#/components/responses/NothingToSettle"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/idempotency/records:
    get:
      operationId: listRecords
      tags: [Idempotency]
      x-role: read
      summary: Find records
      description: >-
        Lists the records that match every filter given, in the order of their keys. `state=unknown`
        lists what waits to be settled. An index serves the search. Go on while there is a `next`.
      parameters:
        - {name: key, in: query, description: "A client's `Idempotency-Key`, or the whole key of a record.", schema: {type: string}}
        - $ref: "#/components/parameters/TenantQuery"
        - $ref: "#/components/parameters/CallerQuery"
        - {name: state, in: query, description: "Only records in this state.", schema: {$ref: "#/components/schemas/RecordState"}}
        - $ref: "#/components/parameters/After"
        - $ref: "#/components/parameters/PageSize"
        - $ref: "#/components/parameters/Namespace"
      responses:
        "200":
          description: "One page, without `stored`."
          content:
            application/json:
              schema: {$ref: "#/components/schemas/RecordPage"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/idempotency/record:
    get:
      operationId: inspectRecord
      tags: [Idempotency]
      x-role: read
      summary: Read a record
      description: >-
        Shows a record without claiming it. Only the admin role gets `stored`.
      parameters:
        - $ref: "#/components/parameters/KeyQuery"
        - $ref: "#/components/parameters/Namespace"
      responses:
        "200":
          description: The record.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Record"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/WrongType"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/cache/get:
    post:
      operationId: getEntry
      tags: [Cache]
      x-role: app
      summary: Read an entry, or claim its rebuild
      description: >-
        Where the value needs rebuilding, one caller gets a `token`, and must then fill or abandon.
        The others get the stale copy, wait, or are told `busy`.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Lookup"}
            example: {key: "catalog:en", wait_ms: 2000}
      responses:
        "200":
          description: The state of the entry.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Entry"}
        "409": {$ref: "#/components/responses/WrongType"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/cache/fill:
    post:
      operationId: fillEntry
      tags: [Cache]
      x-role: app
      x-example-input: {replaces: "1798196400000001", from: getEntry, field: token}
      summary: Store a rebuilt value
      description: >-
        Stores the value and wakes the waiters. It is refused if the claim expired, or if the key or
        one of the tags was invalidated since the claim began.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Fill"}
            example: {key: "catalog:de", token: "1798196400000001", value: "[]", ttl_ms: 600000, tags: [products]}
      responses:
        "204":
          description: Stored.
        "409": {$ref: "#/components/responses/NotOwner"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/cache/renew:
    post:
      operationId: renewFill
      tags: [Cache]
      x-role: app
      x-example-input: {replaces: "1798196400000001", from: getEntry, field: token}
      summary: Renew a claim
      description: >-
        Makes the claim last for `fill_ms` from now.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/FillRenewal"}
            example: {key: "catalog:fr", token: "1798196400000001", fill_ms: 30000}
      responses:
        "204":
          description: Renewed.
        "409": {$ref: "#/components/responses/NotOwner"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/cache/abandon:
    post:
      operationId: abandonFill
      tags: [Cache]
      x-role: app
      x-example-input: {replaces: "1798196400000001", from: getEntry, field: token}
      summary: Give a claim back
      description: >-
        Lets a waiter take over the rebuild at once.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/FillRef"}
            example: {key: "catalog:it", token: "1798196400000001"}
      responses:
        "204":
          description: Given back.
        "409": {$ref: "#/components/responses/NotOwner"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/cache/invalidate:
    post:
      operationId: invalidate
      tags: [Cache]
      x-role: app
      summary: Invalidate by key, tag, URL or prefix
      description: >-
        Removes the entries, stale and kept copies included, and defeats their fills in flight.
        With `count`, it first walks the namespace to say how many it reaches.
      parameters:
        - $ref: "#/components/parameters/Namespace"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Invalidation"}
            example: {tags: [catalog], urls: ["https://shop.example/catalog?page=1"], count: true}
      responses:
        "200":
          description: "Invalidated, and counted."
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Invalidated"}
        "204":
          description: Invalidated.
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/cache/entries:
    get:
      operationId: listEntries
      tags: [Cache]
      x-role: read
      summary: Find entries
      description: >-
        Lists the entries that match every filter given, in the order of their keys. Each page walks
        the whole namespace, and may be short: go on while there is a `next`.
      parameters:
        - {name: url, in: query, description: "The absolute URL of a cached page, for every tenant and variant.", schema: {type: string}}
        - {name: tag, in: query, description: "Only entries with this tag.", schema: {type: string}}
        - $ref: "#/components/parameters/After"
        - $ref: "#/components/parameters/PageSize"
        - $ref: "#/components/parameters/Namespace"
      responses:
        "200":
          description: "One page, without `stored`."
          content:
            application/json:
              schema: {$ref: "#/components/schemas/CachedEntryPage"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/cache/entry:
    get:
      operationId: inspectEntry
      tags: [Cache]
      x-role: read
      summary: Inspect an entry
      description: >-
        Shows an entry without claiming it or counting a read. Only the admin role gets `stored`.
      parameters:
        - {name: key, in: query, required: true, description: "The whole key, as a list shows it.", schema: {type: string}, example: "catalog:de"}
        - $ref: "#/components/parameters/Namespace"
      responses:
        "200":
          description: The entry.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/CachedEntry"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/WrongType"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/leases/acquire:
    post:
      operationId: acquireLease
      tags: [Leases]
      x-role: app
      summary: Take a lease
      description: >-
        Takes a lock, or a semaphore slot. Tokens only grow, so a resource can use them as a
        fence.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Lease"}
            example: {key: "job:nightly", ttl_ms: 30000}
      responses:
        "200":
          description: Whether the lease was taken.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Acquisition"}
        "409": {$ref: "#/components/responses/WrongType"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/leases/renew:
    post:
      operationId: renewLease
      tags: [Leases]
      x-role: app
      x-example-input: {replaces: "1798196400000001", from: acquireLease, field: token}
      summary: Renew a lease
      description: >-
        Makes the lease last for `ttl_ms` from now.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/LeaseRenewal"}
            example: {key: "job:hourly", token: 1798196400000001, ttl_ms: 30000}
      responses:
        "204":
          description: Renewed.
        "409": {$ref: "#/components/responses/NotOwner"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/leases/release:
    post:
      operationId: releaseLease
      tags: [Leases]
      x-role: app
      x-example-input: {replaces: "1798196400000001", from: acquireLease, field: token}
      summary: Release a lease
      description: >-
        Frees the lease for the next caller.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/LeaseRef"}
            example: {key: "job:weekly", token: 1798196400000001}
      responses:
        "204":
          description: Released.
        "409": {$ref: "#/components/responses/NotOwner"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/queues:
    get:
      operationId: listQueues
      tags: [Jobs]
      x-role: read
      summary: List queues
      description: >-
        Lists the queues of the namespace in the order of their names, each with its depth.
      parameters:
        - $ref: "#/components/parameters/After"
        - $ref: "#/components/parameters/PageSize"
        - $ref: "#/components/parameters/Namespace"
      responses:
        "200":
          description: One page.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/QueuePage"}
        "409": {$ref: "#/components/responses/WrongType"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/queues/{queue}:
    get:
      operationId: getQueue
      tags: [Jobs]
      x-role: read
      summary: Count the jobs of a queue
      description: >-
        A queue that has never had a job shows zeros.
      parameters:
        - $ref: "#/components/parameters/QueueName"
        - $ref: "#/components/parameters/Namespace"
      responses:
        "200":
          description: The depth.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Queue"}
        "409": {$ref: "#/components/responses/WrongType"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/queues/{queue}/jobs:
    post:
      operationId: enqueueJob
      tags: [Jobs]
      x-role: app
      summary: Enqueue a job
      description: >-
        Adds a job that is due now, after a delay or at a time, and creates the queue if need be.
        With a `key` the request is safe to repeat.
      parameters:
        - $ref: "#/components/parameters/QueueName"
        - $ref: "#/components/parameters/Namespace"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/NewJob"}
            example: {payload: '{"order": 42}', key: "order:42"}
      responses:
        "200":
          description: The job, or the earlier one with its key.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Enqueued"}
        "409": {$ref: "#/components/responses/WrongType"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/queues/{queue}/dead:
    get:
      operationId: listDeadLetters
      tags: [Jobs]
      x-role: read
      summary: List dead letters
      description: >-
        Lists the jobs that have used up their attempts, oldest first. Only an admin is shown their
        payloads.
      parameters:
        - $ref: "#/components/parameters/QueueName"
        - $ref: "#/components/parameters/After"
        - $ref: "#/components/parameters/PageSize"
        - $ref: "#/components/parameters/Namespace"
      responses:
        "200":
          description: One page.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/DeadLetterPage"}
        "409": {$ref: "#/components/responses/WrongType"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/queues/{queue}/dead/requeue:
    post:
      operationId: requeueDeadLetters
      tags: [Jobs]
      x-role: app
      x-example-input: {replaces: "1798196400000-0", from: listDeadLetters, field: letters.0.id}
      summary: Requeue dead letters
      description: >-
        Turns dead letters back into jobs, which keep their IDs and start again at the first
        attempt.
      parameters:
        - $ref: "#/components/parameters/QueueName"
        - $ref: "#/components/parameters/Namespace"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Letters"}
            example: {letters: [1798196400000-0]}
      responses:
        "200":
          description: How many there were.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/LettersFound"}
        "409": {$ref: "#/components/responses/WrongType"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/queues/{queue}/dead/discard:
    post:
      operationId: discardDeadLetters
      tags: [Jobs]
      x-role: app
      x-example-input: {replaces: "1798196400000-0", from: listDeadLetters, field: letters.0.id}
      summary: Discard dead letters
      description: >-
        Deletes dead letters for good.
      parameters:
        - $ref: "#/components/parameters/QueueName"
        - $ref: "#/components/parameters/Namespace"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Letters"}
            example: {letters: [1798196400000-0]}
      responses:
        "200":
          description: How many there were.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/LettersFound"}
        "409": {$ref: "#/components/responses/WrongType"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/revocations/token:
    post:
      operationId: revokeToken
      tags: [Revocation]
      x-role: app
      summary: Revoke a token
      description: >-
        Refuses the token until a day after it expires, as the key `blacklist:<jti>`. A revocation is
        never shortened.
      parameters:
        - $ref: "#/components/parameters/Namespace"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/TokenRevocation"}
            example: {jti: 4f1g23a12aa, exp: 1893456000}
      responses:
        "204":
          description: Revoked.
        "409": {$ref: "#/components/responses/WrongType"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/revocations/subject:
    post:
      operationId: revokeSubject
      tags: [Revocation]
      x-role: app
      summary: Revoke a subject's tokens
      description: >-
        Refuses the tokens of the subject that were issued before now, and those without `iat`.
      parameters:
        - $ref: "#/components/parameters/Namespace"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/SubjectRevocation"}
            example: {sub: ada}
      responses:
        "204":
          description: Revoked.
        "409": {$ref: "#/components/responses/WrongType"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/revocations/check:
    post:
      operationId: checkRevocation
      tags: [Revocation]
      x-role: app
      summary: Check a token
      description: >-
        Takes the claims of a token that the caller has verified. Accept the token only on a 200
        with `revoked` false.
      parameters:
        - $ref: "#/components/parameters/Namespace"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/TokenClaims"}
            example: {jti: 4f1g23a12aa, sub: ada, iat: 1798196400, exp: 1893456000}
      responses:
        "200":
          description: The decision.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/RevocationStatus"}
        "409": {$ref: "#/components/responses/WrongType"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/api-keys/verify:
    post:
      operationId: verifyAPIKey
      tags: [API keys]
      x-role: app
      x-example-input: {replaces: "psak_example", from: createAPIKey, field: secret}
      summary: Verify an API key
      description: >-
        Accept the key only on a 200 with `valid` true. A wrong, revoked or expired one has no
        other member.
      parameters:
        - $ref: "#/components/parameters/Namespace"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/APIKeyCheck"}
            example: {secret: psak_example, scopes: [chat]}
      responses:
        "200":
          description: The decision.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/APIKeyStatus"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/admin/tenants/{tenant}/api-keys:
    get:
      operationId: listAPIKeys
      tags: [API keys]
      x-role: read
      summary: List a tenant's API keys
      description: >-
        Lists keys from the oldest, a page at a time. An expired key is listed until it is revoked.
      parameters:
        - $ref: "#/components/parameters/TenantName"
        - $ref: "#/components/parameters/Namespace"
        - $ref: "#/components/parameters/After"
        - $ref: "#/components/parameters/PageSize"
      responses:
        "200":
          description: One page.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/APIKeyPage"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}
    post:
      operationId: createAPIKey
      tags: [API keys]
      x-role: app
      summary: Create or import an API key
      description: >-
        Generates a secret that only this reply shows, or imports one by its `sha256`. The tenant
        need not be in the catalog.
      parameters:
        - $ref: "#/components/parameters/TenantName"
        - $ref: "#/components/parameters/Namespace"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/NewAPIKey"}
            example: {name: production, scopes: [chat]}
      responses:
        "201":
          description: The key.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/APIKey"}
        "409":
          description: The namespace already has a key with this `sha256`.
          content:
            application/problem+json:
              schema: {$ref: "#/components/schemas/Problem"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/admin/tenants/{tenant}/api-keys/{id}:
    delete:
      operationId: revokeAPIKey
      tags: [API keys]
      x-role: app
      x-example-input: {replaces: "key_m5xw6zdnn5zg4ylm0", from: createAPIKey, field: id}
      summary: Revoke an API key
      description: >-
        Deletes the key. Every node, proxy and client refuses it within a second.
      parameters:
        - $ref: "#/components/parameters/TenantName"
        - $ref: "#/components/parameters/APIKeyID"
        - $ref: "#/components/parameters/Namespace"
      responses:
        "204":
          description: Revoked.
        "404": {$ref: "#/components/responses/NotFound"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/admin/tenants/{tenant}/api-keys/{id}/rotate:
    post:
      operationId: rotateAPIKey
      tags: [API keys]
      x-role: app
      x-example-input: {replaces: "key_m5xw6zdnn5zg4ylm0", from: createAPIKey, field: id}
      summary: Rotate an API key
      description: >-
        Creates a key with the same name, caller, scopes and expiry, and lets the old one work for
        no longer than `keep_ms`.
      parameters:
        - $ref: "#/components/parameters/TenantName"
        - $ref: "#/components/parameters/APIKeyID"
        - $ref: "#/components/parameters/Namespace"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/APIKeyRotation"}
            example: {keep_ms: 86400000}
      responses:
        "201":
          description: The new key.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/APIKey"}
        "404": {$ref: "#/components/responses/NotFound"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/admin/policies:
    get:
      operationId: listPolicies
      tags: [Catalog]
      x-role: read
      summary: List policies
      description: >-
        Lists policies in the order of their names, a page at a time.
      parameters:
        - $ref: "#/components/parameters/After"
        - $ref: "#/components/parameters/PageSize"
      responses:
        "200":
          description: One page.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/PolicyPage"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/admin/policies/{policy}:
    get:
      operationId: getPolicy
      tags: [Catalog]
      x-role: read
      summary: Read a policy
      description: >-
        Shows the policy in force under this name, from the API or else the config file.
      parameters:
        - $ref: "#/components/parameters/PolicyName"
      responses:
        "200":
          description: The policy.
          headers:
            ETag: {$ref: "#/components/headers/ETag"}
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Policy"}
        "404": {$ref: "#/components/responses/NotFound"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}
    put:
      operationId: putPolicy
      tags: [Catalog]
      x-role: admin
      summary: Create or replace a policy
      description: >-
        Applies from the next check, with the usage so far kept. It survives reloads and restarts,
        and wins over the config file in what it changes: `dry_run`, or all the rest together.
      parameters:
        - $ref: "#/components/parameters/SparePolicyName"
        - $ref: "#/components/parameters/IfMatch"
        - $ref: "#/components/parameters/IfNoneMatch"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Policy"}
            example:
              limits:
                - {name: rate, algorithm: token_bucket, limit: 20, period_ms: 1000, burst: 40}
                - {name: monthly, limit: 1000000, calendar: month}
              plans:
                pro: {monthly: {limit: 50000000}}
      responses:
        "200":
          description: Replaced.
          headers:
            ETag: {$ref: "#/components/headers/ETag"}
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Policy"}
        "201":
          description: Created.
          headers:
            ETag: {$ref: "#/components/headers/ETag"}
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Policy"}
        "409": {$ref: "#/components/responses/Conflict"}
        "412": {$ref: "#/components/responses/PreconditionFailed"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}
    delete:
      operationId: deletePolicy
      tags: [Catalog]
      x-role: admin
      summary: Delete a policy
      description: >-
        Deletes what the API stored under this name. If the config file has the name too, its policy
        applies again.
      parameters:
        - $ref: "#/components/parameters/SparePolicyName"
        - $ref: "#/components/parameters/IfMatch"
      responses:
        "204":
          description: Deleted.
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "412": {$ref: "#/components/responses/PreconditionFailed"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/admin/policies/{policy}/preview:
    post:
      operationId: previewPolicy
      tags: [Catalog]
      x-role: admin
      summary: Count the tenants that a change would refuse
      description: >-
        Changes nothing. A tenant counts as refused if it is blocked, or if it or one of its callers has no
        room for one more unit now, in any namespace. Counters per address, and a dry run of the whole
        server, are left out.
      parameters:
        - $ref: "#/components/parameters/PolicyName"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Policy"}
            example:
              limits:
                - {name: monthly, limit: 1000, calendar: month}
      responses:
        "200":
          description: What storing the policy would do.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/PolicyImpact"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/admin/tenants:
    get:
      operationId: listTenants
      tags: [Catalog]
      x-role: read
      summary: List tenants
      description: >-
        Lists tenants in the order of their names, a page at a time. Where the server has several
        namespaces, a key that is no admin gets only the tenants with history or counters in its own.
      parameters:
        - $ref: "#/components/parameters/Plan"
        - $ref: "#/components/parameters/After"
        - $ref: "#/components/parameters/PageSize"
      responses:
        "200":
          description: One page.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/TenantPage"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/admin/tenants/{tenant}:
    get:
      operationId: getTenant
      tags: [Catalog]
      x-role: read
      summary: Read a tenant
      description: >-
        Shows the tenant in force under this name, from the API or else the config file. Where the
        server has several namespaces, a key that is no admin gets 404 for a tenant with no history
        or counters in its own.
      parameters:
        - $ref: "#/components/parameters/TenantName"
      responses:
        "200":
          description: The tenant.
          headers:
            ETag: {$ref: "#/components/headers/ETag"}
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Tenant"}
        "404": {$ref: "#/components/responses/NotFound"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}
    put:
      operationId: putTenant
      tags: [Catalog]
      x-role: admin
      summary: Create or replace a tenant
      description: >-
        Applies from the next check, with the usage so far kept. It survives reloads and restarts,
        and wins over the config file in the fields and overrides that it changes. Unblocking alone
        also restores an exemption that the file gives.
      parameters:
        - $ref: "#/components/parameters/SpareTenantName"
        - $ref: "#/components/parameters/IfMatch"
        - $ref: "#/components/parameters/IfNoneMatch"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Tenant"}
            example:
              plan: pro
              overrides:
                - {policy: api, name: rate, limit: 500, expires: "2030-01-01T00:00:00Z"}
      responses:
        "200":
          description: Replaced.
          headers:
            ETag: {$ref: "#/components/headers/ETag"}
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Tenant"}
        "201":
          description: Created.
          headers:
            ETag: {$ref: "#/components/headers/ETag"}
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Tenant"}
        "409": {$ref: "#/components/responses/Conflict"}
        "412": {$ref: "#/components/responses/PreconditionFailed"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}
    delete:
      operationId: deleteTenant
      tags: [Catalog]
      x-role: admin
      summary: Delete a tenant
      description: >-
        Deletes what the API stored under this name. If the config file has the name too, its tenant
        applies again.
      parameters:
        - $ref: "#/components/parameters/SpareTenantName"
        - $ref: "#/components/parameters/IfMatch"
      responses:
        "204":
          description: Deleted.
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "412": {$ref: "#/components/responses/PreconditionFailed"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/admin/keys:
    get:
      operationId: listAccessKeys
      tags: [Access keys]
      x-role: admin
      summary: List access keys
      description: >-
        Lists access keys in the order of their names, a page at a time.
      parameters:
        - $ref: "#/components/parameters/After"
        - $ref: "#/components/parameters/PageSize"
      responses:
        "200":
          description: One page.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/AccessKeyPage"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/admin/keys/{name}:
    put:
      operationId: putAccessKey
      tags: [Access keys]
      x-role: admin
      x-example-note: "A server that had no access key needs one from then on, which also stops the shop in the demo. Set `KEY` to the `secret` in the reply."
      summary: Create or replace an access key
      description: >-
        Without a `secret`, an existing key keeps its own, and a new one gets a generated secret
        that only this reply shows. The first key of a server must be an admin key, and from then on
        every request needs a key.
      parameters:
        - $ref: "#/components/parameters/KeyName"
        - $ref: "#/components/parameters/IfMatch"
        - $ref: "#/components/parameters/IfNoneMatch"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/AccessKey"}
            example: {role: admin}
      responses:
        "200":
          description: Replaced.
          headers:
            ETag: {$ref: "#/components/headers/ETag"}
          content:
            application/json:
              schema: {$ref: "#/components/schemas/AccessKey"}
        "201":
          description: Created.
          headers:
            ETag: {$ref: "#/components/headers/ETag"}
          content:
            application/json:
              schema: {$ref: "#/components/schemas/AccessKey"}
        "409": {$ref: "#/components/responses/Conflict"}
        "412": {$ref: "#/components/responses/PreconditionFailed"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}
    get:
      operationId: getAccessKey
      tags: [Access keys]
      x-role: admin
      summary: Read an access key
      description: >-
        Shows the access key in force under this name, from the API or else the config file.
      parameters:
        - $ref: "#/components/parameters/KeyName"
      responses:
        "200":
          description: The access key.
          headers:
            ETag: {$ref: "#/components/headers/ETag"}
          content:
            application/json:
              schema: {$ref: "#/components/schemas/AccessKey"}
        "404": {$ref: "#/components/responses/NotFound"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}
    delete:
      operationId: deleteAccessKey
      tags: [Access keys]
      x-role: admin
      x-example-input: {from: putAccessKey}
      summary: Delete an access key
      description: >-
        Revokes the key at once, on open connections and parked waits too. Keys from the config file
        are changed there.
      parameters:
        - {name: name, in: path, required: true, description: The name of the access key., schema: {type: string}, example: retired}
        - $ref: "#/components/parameters/IfMatch"
      responses:
        "204":
          description: Deleted.
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "412": {$ref: "#/components/responses/PreconditionFailed"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/admin/dry-run:
    get:
      operationId: getDryRun
      tags: [Catalog]
      x-role: read
      summary: Read the dry-run switch
      description: >-
        Shows whether every policy is in dry run, and until when.
      responses:
        "200":
          description: The switch.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/DryRun"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}
    put:
      operationId: startDryRun
      tags: [Catalog]
      x-role: admin
      summary: Put every policy into dry run
      description: >-
        Until the switch expires, checks of policies count and report but never refuse.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/DryRunStart"}
            example: {duration_ms: 900000}
      responses:
        "200":
          description: The switch.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/DryRun"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}
    delete:
      operationId: endDryRun
      tags: [Catalog]
      x-role: admin
      summary: End the dry run
      description: >-
        Lets policies refuse again.
      responses:
        "204":
          description: The switch is off.
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/admin/meters:
    get:
      operationId: listMeters
      tags: [Catalog]
      x-role: admin
      summary: Export meters
      description: >-
        Lists what the policies with `meter` have admitted, grouped by tenant and policy, and then in the order of day
        and unit. With `Accept: text/csv` it streams all the rows, and cuts the connection if it cannot finish.
      parameters:
        - {name: from, in: query, description: "The first day, in UTC.", schema: {type: string}, example: "2026-01-01"}
        - {name: to, in: query, description: The last day., schema: {type: string}, example: "2026-01-31"}
        - $ref: "#/components/parameters/TenantQuery"
        - {name: policy, in: query, description: Only this policy., schema: {type: string}, example: api}
        - $ref: "#/components/parameters/After"
        - $ref: "#/components/parameters/PageSize"
        - $ref: "#/components/parameters/Namespace"
      responses:
        "200":
          description: One page, or all the rows as CSV.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/MeterPage"}
            text/csv:
              schema: {type: string}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/admin/backup:
    get:
      operationId: getBackup
      tags: [Server]
      x-role: admin
      summary: Download a backup
      description: >-
        Streams every namespace and the catalog as they are at one instant, for `penstock restore`.
        The connection is cut if the client reads too slowly, or the server stops.
      responses:
        "200":
          description: The backup.
          content:
            application/octet-stream:
              schema: {type: string, format: binary}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/admin/namespaces:
    get:
      operationId: listNamespaces
      tags: [Catalog]
      x-role: admin
      summary: List namespaces
      description: >-
        Lists `default` and the namespace of every access key, in order.
      responses:
        "200":
          description: The namespaces.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Namespaces"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/routes:
    get:
      operationId: listRoutes
      tags: [Routes]
      x-role: read
      summary: List the routes
      description: >-
        Lists the routes of this process's config file, in its order.
      responses:
        "200":
          description: The routes.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/RouteList"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/routes/explain:
    post:
      operationId: explainRequest
      tags: [Routes]
      x-role: read
      summary: Explain a request
      description: >-
        Says which route a request would take and what would apply to it, as `penstock explain` does,
        but with the policies and tenants that are in force. It charges and changes nothing.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/DescribedRequest"}
            example: {method: POST, url: "https://shop.example/orders", headers: {X-Tenant-Id: [acme]}}
      responses:
        "200":
          description: The explanation.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Explanation"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/stats:
    get:
      operationId: getStats
      tags: [Server]
      x-role: read
      summary: Read the counters
      description: >-
        Shows the figures of `/metrics` as JSON. They cover every namespace and protocol of this
        process, and counts run from its start.
      responses:
        "200":
          description: The figures.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Stats"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /metrics:
    get:
      operationId: getMetrics
      tags: [Server]
      x-role: read
      summary: Read the counters for Prometheus
      description: >-
        Shows the `penstock_*` metrics, and those of the Go runtime and the process.
      responses:
        "200":
          description: The text format of Prometheus.
          content:
            text/plain:
              schema: {type: string}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/whoami:
    get:
      operationId: whoAmI
      tags: [Server]
      x-role: read
      summary: Show the caller's grant
      description: >-
        Shows the name, role and namespace of the access key that was sent.
      responses:
        "200":
          description: The grant.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Grant"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /healthz:
    get:
      operationId: getHealth
      tags: [Server]
      security: []
      summary: Liveness
      description: >-
        Answers 200 for as long as the process serves HTTP.
      responses:
        "200":
          description: Alive.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Health"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /readyz:
    get:
      operationId: getReadiness
      tags: [Server]
      security: []
      summary: Readiness
      description: >-
        Answers 503 while the server stops, or while it cannot make writes durable. While a pool is
        short of room it answers 200 with the status `degraded`, as it still serves other clients.
      responses:
        "200":
          description: Ready.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Health"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/gateway/forward-auth:
    get:
      operationId: checkForwardAuth
      tags: [Gateway]
      x-role: gateway
      security: [{gatewayKey: []}]
      summary: Check a request for Traefik or Caddy
      description: >-
        Charges the limits of the first route that matches the original request. It takes any
        method and ignores its own query.
      parameters:
        - $ref: "#/components/parameters/ForwardedMethod"
        - $ref: "#/components/parameters/ForwardedHost"
        - $ref: "#/components/parameters/ForwardedURI"
        - $ref: "#/components/parameters/ForwardedFor"
      responses:
        "200": {$ref: "#/components/responses/GatewayAllowed"}
        "429": {$ref: "#/components/responses/GatewayRefused"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

  /v1/gateway/nginx:
    get:
      operationId: checkNginx
      tags: [Gateway]
      x-role: gateway
      security: [{gatewayKey: []}]
      summary: Check a request for nginx
      description: >-
        Works like the forward-auth check, but refuses with an empty 403, because `auth_request`
        turns a 429 into a 500.
      parameters:
        - $ref: "#/components/parameters/ForwardedMethod"
        - $ref: "#/components/parameters/ForwardedHost"
        - $ref: "#/components/parameters/ForwardedURI"
        - $ref: "#/components/parameters/ForwardedFor"
      responses:
        "200": {$ref: "#/components/responses/GatewayAllowed"}
        "403":
          description: Refused. The body is empty.
          headers:
            Penstock-Problem: {$ref: "#/components/headers/ProblemType"}
            RateLimit: {$ref: "#/components/headers/RateLimit"}
            RateLimit-Policy: {$ref: "#/components/headers/RateLimitPolicy"}
            Retry-After: {$ref: "#/components/headers/RetryAfter"}
        default:
          description: The check itself failed, with the status of the other checks and an empty body.
          headers:
            Penstock-Problem: {$ref: "#/components/headers/ProblemType"}

  /v1/gateway/envoy/{path}:
    get:
      operationId: checkEnvoy
      tags: [Gateway]
      x-role: gateway
      security: [{gatewayKey: []}]
      summary: Check a request for Envoy
      description: >-
        Serves `ext_authz` over HTTP with the path prefix `/v1/gateway/envoy`. The method and host
        of the check are those of the original request.
      parameters:
        - name: path
          in: path
          required: true
          description: The original path, of any depth.
          schema: {type: string}
          example: orders
        - $ref: "#/components/parameters/ForwardedFor"
      responses:
        "200": {$ref: "#/components/responses/GatewayAllowed"}
        "429": {$ref: "#/components/responses/GatewayRefused"}
        "4XX": {$ref: "#/components/responses/Refused"}
        "5XX": {$ref: "#/components/responses/Failed"}

components:
  securitySchemes:
    accessKey:
      type: http
      scheme: bearer
      description: The secret of an access key.
    gatewayKey:
      type: apiKey
      in: header
      name: Penstock-Key
      description: The secret of an access key. Gateways pass on the end user's `Authorization`.

  parameters:
    PolicyName: {name: policy, in: path, required: true, description: The name of the policy., schema: {type: string}, example: api}
    SparePolicyName: {name: policy, in: path, required: true, description: The name of the policy., schema: {type: string}, example: search}
    SpareTenantName: {name: tenant, in: path, required: true, description: "The name of the tenant, percent-encoded.", schema: {type: string}, example: umbrella}
    TenantName: {name: tenant, in: path, required: true, description: "The name of the tenant, percent-encoded.", schema: {type: string}, example: acme}
    KeyName: {name: name, in: path, required: true, description: The name of the access key., schema: {type: string}, example: on-call}
    APIKeyID: {name: id, in: path, required: true, description: The ID of the API key., schema: {type: string}, example: key_m5xw6zdnn5zg4ylm0}
    QueueName: {name: queue, in: path, required: true, description: "1 to 200 letters, digits and characters of `._:-`.", schema: {type: string}, example: receipts}
    TenantQuery: {name: tenant, in: query, description: A customer of your API., schema: {type: string}, example: acme}
    CallerQuery: {name: caller, in: query, description: A user within the tenant., schema: {type: string}}
    AddressQuery: {name: address, in: query, description: Stands in for a missing tenant or caller., schema: {type: string}}
    KeyQuery: {name: key, in: query, required: true, description: "The whole key, as a list shows it.", schema: {type: string}, example: "order:42"}
    Namespace: {name: namespace, in: query, description: "In place of the access key's own. Only the admin role may name another.", schema: {type: string}}
    From: {name: from, in: query, description: Leave out the minutes before this time., schema: {type: string, format: date-time}}
    To: {name: to, in: query, description: Leave out the minutes after this time., schema: {type: string, format: date-time}}
    Plan: {name: plan, in: query, description: Only the tenants on this plan., schema: {type: string}, example: pro}
    After: {name: after, in: query, description: The `next` of the page before., schema: {type: string}}
    PageSize:
      name: page_size
      in: query
      description: The most entries on the page.
      schema: {type: integer, minimum: 1, maximum: 1000, default: 100}
      x-go-type-skip-optional-pointer: false
    IfMatch:
      name: If-Match
      in: header
      description: One `ETag`, or `*` for any. The change is made only if the entry still has it.
      schema: {type: string}
      x-go-type-skip-optional-pointer: false
    IfNoneMatch:
      name: If-None-Match
      in: header
      description: Create the entry only if the name is free.
      schema: {type: string, pattern: '^\*$'}
      x-go-type-skip-optional-pointer: false
    ForwardedMethod: {name: X-Forwarded-Method, in: header, required: true, description: The original method., schema: {type: string}, example: POST}
    ForwardedHost: {name: X-Forwarded-Host, in: header, description: The original host., schema: {type: string}, example: shop.example}
    ForwardedURI: {name: X-Forwarded-Uri, in: header, required: true, description: The original path and query., schema: {type: string}, example: /orders}
    ForwardedFor: {name: X-Forwarded-For, in: header, description: Ends with the address that the gateway saw., schema: {type: string}, example: 203.0.113.7}

  headers:
    ETag: {required: true, description: "The version of the entry, for `If-Match`.", schema: {type: string}}
    ProblemType: {required: true, description: The `type` of the problem that the body would hold., schema: {type: string}}
    RateLimit: {description: What is left of each limit., schema: {type: string}}
    RateLimitPolicy: {description: The size and period of each limit., schema: {type: string}}
    RetryAfter: {description: "Seconds until the same request passes, rounded up.", schema: {type: integer}}

  responses:
    Refused:
      description: >-
        400 for a body that is not one JSON object, 401 without a valid access key, 403 for the
        wrong role or a request from a web page, 413 for a body over 24 MiB, 415 for another media
        type, and 422 for an invalid or unknown field, which `field` names.
      content:
        application/problem+json:
          schema: {$ref: "#/components/schemas/Problem"}
    Failed:
      description: 503 while the store is unavailable, stopping or full. A write may still have happened.
      content:
        application/problem+json:
          schema: {$ref: "#/components/schemas/Problem"}
    NotOwner:
      description: The token does not hold the key, or the key holds another kind of value.
      content:
        application/problem+json:
          schema: {$ref: "#/components/schemas/Problem"}
    WrongType:
      description: The key holds another kind of value, which is kept.
      content:
        application/problem+json:
          schema: {$ref: "#/components/schemas/Problem"}
    NothingToSettle:
      description: The record is not in the state that the call needs, or has had another attempt.
      content:
        application/problem+json:
          schema: {$ref: "#/components/schemas/Problem"}
    NotFound:
      description: Nothing has this name.
      content:
        application/problem+json:
          schema: {$ref: "#/components/schemas/Problem"}
    Conflict:
      description: The entry belongs to the config file, or the change would leave no admin key.
      content:
        application/problem+json:
          schema: {$ref: "#/components/schemas/Problem"}
    PreconditionFailed:
      description: The entry is not as `If-Match` or `If-None-Match` expects.
      content:
        application/problem+json:
          schema: {$ref: "#/components/schemas/Problem"}
    GatewayAllowed:
      description: Allowed, or no route matches. The body is empty.
      headers:
        Penstock-Tenant: {description: The tenant of a verified API key., schema: {type: string}}
        Penstock-Caller: {description: Its caller., schema: {type: string}}
        RateLimit: {$ref: "#/components/headers/RateLimit"}
        RateLimit-Policy: {$ref: "#/components/headers/RateLimitPolicy"}
    GatewayRefused:
      description: A limit is used up.
      headers:
        RateLimit: {$ref: "#/components/headers/RateLimit"}
        RateLimit-Policy: {$ref: "#/components/headers/RateLimitPolicy"}
        Retry-After: {$ref: "#/components/headers/RetryAfter"}
      content:
        application/problem+json:
          schema: {$ref: "#/components/schemas/Problem"}

  schemas:
    # Values. The validate tags hold the server to the bounds stated beside them.
    Key:
      type: string
      description: The key that the RESP commands take, of at most 64 KiB.
      minLength: 1
      x-oapi-codegen-extra-tags: {validate: required}
    Token:
      type: string
      description: Proves a claim. Send it back as it came.
      minLength: 1
      x-oapi-codegen-extra-tags: {validate: required}
    Fence:
      type: integer
      format: int64
      description: The token of a lease. It is below 2^53, and a later holder has a greater one.
      minimum: 1
      x-oapi-codegen-extra-tags: {validate: min=1}
    Count:
      type: integer
      format: int64
      minimum: 1
      maximum: 9007199254740992
      x-oapi-codegen-extra-tags: {validate: "min=1,max=9007199254740992"}
    OptionalCount:
      type: integer
      format: int64
      minimum: 1
      maximum: 9007199254740992
      x-go-type: "*int64"
      x-oapi-codegen-extra-tags: {validate: "omitnil,min=1,max=9007199254740992"}
    Allowance:
      type: integer
      format: int64
      description: A count, or 0 for a limit that is not in the plan, which refuses every check as `not_in_plan`.
      minimum: 0
      maximum: 9007199254740992
      x-go-type: "*int64"
      x-oapi-codegen-extra-tags: {validate: "omitnil,min=0,max=9007199254740992"}
    Unlimited:
      type: boolean
      description: In place of `limit`. The limit still counts, but never refuses.
      x-go-type: bool
      x-oapi-codegen-extra-tags: {validate: "excluded_with=Limit"}
    Millis:
      type: integer
      format: int64
      minimum: 1
      maximum: 3153600000000
      x-oapi-codegen-extra-tags: {validate: "min=1,max=3153600000000"}
    OptionalMillis:
      type: integer
      format: int64
      minimum: 1
      maximum: 3153600000000
      x-go-type: "*int64"
      x-oapi-codegen-extra-tags: {validate: "omitnil,min=1,max=3153600000000"}
    MillisOrZero:
      type: integer
      format: int64
      minimum: 0
      maximum: 3153600000000
      default: 0
      x-oapi-codegen-extra-tags: {validate: "min=0,max=3153600000000"}
    Text:
      type: string
      description: A string that may be empty.
      x-go-type: "*string"
    Encoding:
      type: string
      description: How the body or value beside it is written. Replies use base64 for what is not UTF-8.
      enum: [text, base64]
      default: text
      x-oapi-codegen-extra-tags: {validate: "omitempty,oneof=text base64"}
    Name:
      type: string
      pattern: "^[A-Za-z0-9._-]{1,64}$"
    TenantID:
      type: string
      description: A customer of your API, in at most 512 bytes.
    CallerID:
      type: string
      description: A user within the tenant, in at most 512 bytes.
    ClientAddress:
      type: string
      description: For limits per address, and in place of a missing tenant or caller. Without it, `tenant` is required.
    Scope:
      type: string
      description: >-
        With a `tenant` or `caller`, even an empty one, `key` is a client's `Idempotency-Key` and is
        scoped as the middleware scopes it.
      x-go-type: "*string"
    Role:
      type: string
      enum: [admin, app, read, gateway]
    Source:
      type: string
      description: Whether the entry is the config file's alone, or was stored over the API. Ignored in a request.
      enum: [config, api]
      x-oapi-codegen-extra-tags: {validate: "omitempty,oneof=config api"}
    Version:
      type: string
      description: The `ETag` of the entry. Ignored in a request, which gives it as `If-Match`.

    Problem:
      type: object
      description: An error, as RFC 9457 has it.
      required: [type, title, status]
      properties:
        type: {type: string, format: uri, description: Identifies the cause. Match on this.}
        title: {type: string}
        status: {type: integer}
        detail: {type: string}
        field: {type: string, description: "The input that was wrong, such as `limits[1].burst`."}
        limit: {type: string, description: The limit that refused a gateway check.}
        violated-policies: {type: array, items: {type: string}, description: Every limit that refused it.}

    # Limits and policies
    LimitCheck:
      type: object
      additionalProperties: false
      required: [key, limit, period_ms]
      properties:
        key: {$ref: "#/components/schemas/Key"}
        limit: {$ref: "#/components/schemas/Count", description: The allowance per period.}
        period_ms: {$ref: "#/components/schemas/Millis", description: "The window, or the time in which a bucket refills."}
        algorithm:
          type: string
          enum: [fixed_window, sliding_window, token_bucket]
          default: fixed_window
          x-oapi-codegen-extra-tags: {validate: "omitempty,oneof=fixed_window sliding_window token_bucket"}
        cost: {$ref: "#/components/schemas/OptionalCount", description: "At most `limit`. The default is 1."}
        wait_ms: {$ref: "#/components/schemas/MillisOrZero", description: "How long to wait in line for room. A check that cannot be served in time is refused at once, and one that hangs up spends nothing."}
    LimitDecision:
      type: object
      required: [allowed, remaining, retry_after_ms, reset_ms]
      properties:
        allowed: {type: boolean}
        remaining: {type: integer, format: int64, description: What is left after this call.}
        retry_after_ms: {type: integer, format: int64, description: "If refused, the least wait after which the same call passes."}
        reset_ms: {type: integer, format: int64, description: The time until the allowance is whole again.}
      examples:
        - {allowed: true, remaining: 4, retry_after_ms: 0, reset_ms: 60000}
    PolicyCheck:
      type: object
      additionalProperties: false
      properties:
        tenant: {$ref: "#/components/schemas/TenantID"}
        caller: {$ref: "#/components/schemas/CallerID"}
        address: {$ref: "#/components/schemas/ClientAddress"}
        cost: {$ref: "#/components/schemas/OptionalCount", description: Charged to limits without a unit. The default is 1.}
        units:
          type: object
          description: Charged to limits with a unit, by its name.
          additionalProperties: {type: integer, format: int64, minimum: 0}
        charge_id: {type: string, description: Makes a repeat of an admitted charge count once. At most 128 bytes.}
        dry_run: {type: boolean, description: "Allow what would be refused, as `would_refuse`."}
        unverified: {type: boolean, description: "Nothing vouches for the tenant and caller, so their totals are kept only as they come back."}
        request:
          $ref: "#/components/schemas/HTTPRequest"
          description: The request that is charged, without its body. The decision then has `headers`, and a refusal has `response`.
          x-go-type-skip-optional-pointer: false
        wait_ms: {$ref: "#/components/schemas/MillisOrZero", description: "How long to wait in line for room. A check that cannot be served in time is refused at once, and one that hangs up spends nothing."}
        also:
          type: array
          description: Further policies to charge in the same step, all or none, for the same client and `charge_id`.
          maxItems: 15
          items: {$ref: "#/components/schemas/FurtherPolicy"}
          x-oapi-codegen-extra-tags: {validate: "max=15,dive"}

    FurtherPolicy:
      type: object
      additionalProperties: false
      required: [policy]
      properties:
        policy: {$ref: "#/components/schemas/Name"}
        cost: {$ref: "#/components/schemas/OptionalCount", description: Charged to its limits without a unit. The default is 1.}
        units:
          type: object
          description: Charged to its limits with a unit, by its name.
          additionalProperties: {type: integer, format: int64, minimum: 0}
        dry_run: {type: boolean, description: Allow what this policy would refuse.}
    PolicyDecision:
      type: object
      description: The figures outside `limits` are those of the tightest limit.
      required: [allowed, outcome, remaining, retry_after_ms, reset_ms, limits]
      properties:
        allowed: {type: boolean}
        outcome: {$ref: "#/components/schemas/Outcome"}
        remaining: {type: integer, format: int64}
        retry_after_ms: {type: integer, format: int64}
        reset_ms: {type: integer, format: int64}
        limits: {type: array, items: {$ref: "#/components/schemas/LimitStatus"}}
        permit: {type: string, description: "A slot in the concurrency limits, to renew and release."}
        permit_ttl_ms: {type: integer, format: int64, description: How long the permit lasts unless renewed.}
        at: {type: integer, format: int64, description: "When it was decided, on the store's own clock, for the `undo` of a correction."}
        headers: {$ref: "#/components/schemas/Headers", description: "With `request`, the `RateLimit` headers to set on any response."}
        response:
          $ref: "#/components/schemas/Response"
          description: With `request`, what to send a client that is refused.
          x-go-type-skip-optional-pointer: false
        recorded:
          type: boolean
          description: The refused request's `Idempotency-Key` has a record. If `begin` with `peek` gives a `response`, send that instead.
        corrections:
          $ref: "#/components/schemas/Corrections"
          description: With `request`, what to post to `adjust` once it is answered. With `also`, each of `policies` has its own.
          x-go-type-skip-optional-pointer: false
        preflight:
          $ref: "#/components/schemas/Headers"
          description: >-
            The `request` is a CORS preflight, and was not charged. Anyone can send one, so pass it on with only these
            headers and no query, and answer 204 with only `Vary` and the CORS headers of a success.
        policies:
          type: object
          description: >-
            With `also`, the decision of each policy by its name. Only these have permits, and each is released
            in its own policy. A policy that had room for a request which another stopped is `refused`, with
            no limit exceeded.
          additionalProperties: {$ref: "#/components/schemas/PolicyDecision"}
      examples:
        - allowed: true
          outcome: allowed
          remaining: 39
          retry_after_ms: 0
          reset_ms: 50
          limits:
            - {name: rate, algorithm: token_bucket, limit: 20, period_ms: 1000, remaining: 39, retry_after_ms: 0, reset_ms: 50, exceeded: false}
    Outcome:
      type: string
      description: >-
        `exempt` tenants are allowed and not counted. `would_refuse` is allowed only because of a dry
        run. `blocked` tenants are refused, and waiting will not help. Nor will it for `not_in_plan`, where
        the tenant's plan or an override sets a limit to 0, or for `out_of_credit`, where a balance is too low.
      enum: [allowed, exempt, would_refuse, refused, blocked, not_in_plan, out_of_credit]
    LimitStatus:
      type: object
      required: [name, algorithm, limit, period_ms, remaining, retry_after_ms, reset_ms, exceeded]
      properties:
        name: {type: string}
        algorithm: {$ref: "#/components/schemas/Algorithm"}
        limit: {type: integer, format: int64, description: "With the tenant's plan and overrides applied. For a balance, the sum of its credits."}
        period_ms: {type: integer, format: int64}
        unit: {type: string, description: "What is counted, if not requests."}
        remaining: {type: integer, format: int64}
        retry_after_ms: {type: integer, format: int64}
        reset_ms: {type: integer, format: int64}
        exceeded: {type: boolean, description: This limit had no room for the charge.}
        unlimited: {type: boolean, description: "A plan or an override has lifted the limit, so `limit` and `remaining` show 2^53."}
        penalty_left_ms: {type: integer, format: int64, description: How long a penalty still keeps the limit closed.}
    Algorithm:
      type: string
      enum: [fixed_window, sliding_window, token_bucket, concurrency, balance]
    Corrections:
      type: object
      description: Bodies for `adjust`, by how an admitted request has ended. All but those with `doubted` may be repeated.
      required: [unauthorized, failed, not_run]
      properties:
        unauthorized: {type: array, description: "It was answered 401.", items: {$ref: "#/components/schemas/PolicyAdjustment"}}
        failed: {type: array, description: "It was answered with any other error.", items: {$ref: "#/components/schemas/PolicyAdjustment"}}
        not_run:
          type: array
          description: Its answer was a replay, or a refusal by idempotency or another limit. These come after those for its status.
          items: {$ref: "#/components/schemas/PolicyAdjustment"}
    PolicyAdjustment:
      type: object
      additionalProperties: false
      properties:
        tenant: {$ref: "#/components/schemas/TenantID"}
        caller: {$ref: "#/components/schemas/CallerID"}
        address: {$ref: "#/components/schemas/ClientAddress"}
        cost: {type: integer, format: int64, default: 0, description: Added to limits without a unit. A negative amount is a refund.}
        units:
          type: object
          description: Added to limits with a unit, by its name.
          additionalProperties: {type: integer, format: int64}
        charge_id: {type: string, description: Makes a repeat count once. It may be the ID of the check.}
        correction_id: {type: string, description: "In place of `charge_id`, an ID of this correction alone. A repeat within ten minutes counts once."}
        undo:
          $ref: "#/components/schemas/OptionalCount"
          description: >-
            The `at` of a check whose charge the negative amounts take back. They then refund only the limits
            in which it still counts, and lift a penalty that it helped to bring about.
        at:
          $ref: "#/components/schemas/OptionalCount"
          description: The `at` of the check, to whose day in the meter the correction goes. The default is `undo`, or else today.
        unverified: {type: boolean, description: "Change only quotas, as after a 401. With `undo`, `charge_id` is that of the check."}
        doubted:
          type: boolean
          description: >-
            Change no count: the amounts were charged for a request that failed. A quota that holds nothing else, of a
            tenant outside the catalog, ends after an idle hour. `charge_id` and `at` are those of the check.
        pause_ms: {$ref: "#/components/schemas/MillisOrZero", description: "Close the limits for that long, up to a day, to every check and waiter, as when a vendor answers 429."}
        meter_only: {type: boolean, description: "Change the meter and no limit, as for a replay that is not to be billed."}
        admitted:
          $ref: "#/components/schemas/OptionalCount"
          description: >-
            Reports requests that passed without a check at this time, in Unix milliseconds. They go only to the meter,
            the balances and the limits of a day or longer, and not at all if a check with this `charge_id` was admitted.

    PermitRef:
      type: object
      additionalProperties: false
      required: [permit]
      properties:
        tenant: {$ref: "#/components/schemas/TenantID"}
        caller: {$ref: "#/components/schemas/CallerID"}
        address: {$ref: "#/components/schemas/ClientAddress"}
        permit: {$ref: "#/components/schemas/Token"}
    Credit:
      type: object
      additionalProperties: false
      required: [policy, name, amount, id]
      properties:
        policy: {type: string, x-oapi-codegen-extra-tags: {validate: required}}
        name: {type: string, description: Of a limit whose algorithm is `balance`., x-oapi-codegen-extra-tags: {validate: required}}
        amount: {$ref: "#/components/schemas/Count"}
        id: {type: string, description: "Up to 128 bytes that name the payment, within this balance.", x-oapi-codegen-extra-tags: {validate: required}}
    Credited:
      type: object
      required: [balance, duplicate]
      properties:
        balance: {type: integer, format: int64, description: "As it is now, and below zero in debt."}
        duplicate: {type: boolean, description: "The `id` was known, so nothing was added."}
    UsageReset:
      type: object
      additionalProperties: false
      properties:
        tenant: {$ref: "#/components/schemas/TenantID"}
        caller: {$ref: "#/components/schemas/CallerID"}
        address: {$ref: "#/components/schemas/ClientAddress"}
        limits:
          type: array
          description: Only these limits.
          minItems: 1
          items: {$ref: "#/components/schemas/Name"}
          x-oapi-codegen-extra-tags: {validate: "omitempty,min=1"}
    Usage:
      type: object
      required: [blocked, exempt, limits]
      properties:
        plan: {type: string}
        blocked: {type: boolean}
        exempt: {type: boolean}
        limits: {type: array, items: {$ref: "#/components/schemas/LimitUsage"}}
    LimitUsage:
      description: Its status is that of a check for one more unit, before anything is charged.
      allOf:
        - $ref: "#/components/schemas/LimitStatus"
        - type: object
          required: [used, capacity, per, set_by]
          properties:
            set_by: {type: string, description: "What has the last word on its figures: `policy`, `plan` or `override`."}
            capacity: {type: integer, format: int64, description: "What `used` may reach: the burst of a token bucket, or else `limit`."}
            per: {type: string, description: "Who shares it: `tenant`, `caller`, `address` or `all`."}
            used: {type: integer, format: int64, description: Above the limit when in debt.}
            balance: {type: integer, format: int64, x-go-type: "*int64", description: "Only for a balance: what is left, which is below zero in debt."}
            closed:
              type: array
              description: Earlier calendar periods with any use, the latest first.
              items: {$ref: "#/components/schemas/PeriodTotal"}
    PeriodTotal:
      type: object
      required: [start, end, used]
      properties:
        start: {type: string, format: date-time}
        end: {type: string, format: date-time}
        used: {type: integer, format: int64}
    History:
      type: object
      required: [minutes]
      properties:
        minutes: {type: array, items: {$ref: "#/components/schemas/Minute"}, description: The earliest first.}
        partial: {$ref: "#/components/schemas/Partial"}
      examples:
        - minutes: [{start: "2030-01-01T09:30:00Z", allowed: 1200, refused: 14, would_refuse: 0}]
    Partial:
      type: boolean
      description: Some history was evicted, could not be stored or found no room, so checks or tenants may be missing.
    Minute:
      type: object
      required: [start, allowed, refused, would_refuse]
      properties:
        start: {type: string, format: date-time}
        allowed: {type: integer, format: int64}
        refused: {type: integer, format: int64}
        would_refuse: {type: integer, format: int64}
    Refusals:
      type: object
      required: [refusals, total]
      properties:
        total: {type: integer, format: int64, description: How many rows match.}
        refusals: {type: array, items: {$ref: "#/components/schemas/Refusal"}, description: The latest first.}
    Refusal:
      type: object
      required: [time, since, times, policy, outcome]
      properties:
        time: {type: string, format: date-time, description: Of the latest.}
        since: {type: string, format: date-time, description: Of the first that `times` counts.}
        times: {type: integer, format: int64}
        cost: {type: integer, format: int64, description: "What the latest asked of the limit, in its unit."}
        policy: {type: string}
        tenant: {type: string}
        caller: {type: string}
        address: {type: string}
        limit: {type: string, description: The limit that had no room.}
        outcome: {$ref: "#/components/schemas/Outcome"}
      examples:
        - {time: "2030-01-01T09:30:12Z", since: "2030-01-01T09:28:40Z", times: 244, cost: 1, policy: api, tenant: acme, limit: rate, outcome: refused}

    # Idempotency
    Begin:
      type: object
      additionalProperties: false
      description: Give either `key` and `fingerprint`, or `request`.
      properties:
        request:
          $ref: "#/components/schemas/HTTPRequest"
          description: >-
            In place of `fingerprint`, `method` and `path`. The record's key, the fingerprint and the credentials are
            derived as the middleware derives them, so the two share records.
          x-go-type-skip-optional-pointer: false
        peek:
          type: boolean
          description: With `request`, claim nothing. `response` is there only if this very request has run or is running.
          x-oapi-codegen-extra-tags: {validate: excluded_without=Request}
        key:
          type: string
          description: The key that the RESP commands take. With `request` it is the client's key, and by default its `Idempotency-Key`.
          minLength: 1
          x-oapi-codegen-extra-tags: {validate: required_without=Request}
        tenant: {$ref: "#/components/schemas/Scope"}
        caller: {$ref: "#/components/schemas/Scope"}
        fingerprint:
          type: string
          description: Identifies what is asked for, in at most 128 bytes.
          minLength: 1
          x-oapi-codegen-extra-tags: {validate: "required_without=Request,excluded_with=Request"}
        lock_ms:
          $ref: "#/components/schemas/OptionalMillis"
          description: How long the owner may stay silent before the outcome is unknown. The default is 30 seconds.
        retention_ms:
          $ref: "#/components/schemas/OptionalMillis"
          description: How long the response is kept, from `lock_ms` up to 90 days. The default is 24 hours. An outcome that is held stays for 90 days.
        wait_ms: {$ref: "#/components/schemas/MillisOrZero", description: How long to wait for the outcome instead of answering `pending`.}
        on_unknown:
          type: string
          description: >-
            Kept in the record by the first claim. `hold` answers `unknown` until the owner returns or
            someone settles it. `retry` lets the next caller take over.
          enum: [hold, retry]
          default: hold
          x-oapi-codegen-extra-tags: {validate: "omitempty,oneof=hold retry"}
        claim_id:
          type: string
          description: Makes the call safe to repeat after a lost reply, as the same ID gets the same token. At most 128 bytes.
        method: {type: string, description: Shown in the record. The first 32 bytes are kept.}
        path: {type: string, description: "Shown in the record. The first 256 bytes are kept, and no query."}
    HTTPRequest:
      type: object
      description: A client's request to your service, as your middleware sees it.
      additionalProperties: false
      required: [method, target]
      properties:
        method: {type: string, minLength: 1, x-oapi-codegen-extra-tags: {validate: required}}
        target:
          type: string
          description: The path and query as the client sent them, neither decoded nor stripped of a prefix.
          minLength: 1
          x-oapi-codegen-extra-tags: {validate: required}
        headers: {$ref: "#/components/schemas/Headers", description: "All of them, since any may be a credential."}
        body: {type: string, description: "The bytes that the client sent. Only `begin` reads them."}
        encoding: {$ref: "#/components/schemas/Encoding"}
        header_encoding:
          type: string
          description: With `latin1`, each character of the target and of the headers in this call and its reply stands for one byte.
          enum: [text, latin1]
          default: text
          x-oapi-codegen-extra-tags: {validate: "omitempty,oneof=text latin1"}
        certificate: {type: string, description: "The client's TLS certificate, as DER in base64."}
        credential_headers:
          type: array
          description: Headers that count as credentials beside those whose names say so.
          items: {type: string}
        preset_headers:
          $ref: "#/components/schemas/Headers"
          description: What outer middleware has already set on the response. It is not stored, and the headers of a reply are to be set over it.
    Claim:
      type: object
      required: [state]
      properties:
        state:
          type: string
          description: >-
            `acquired`: run the operation. `pending`: another caller is running it. `completed`: here is
            its response. `conflict`: the key has another fingerprint. `unknown`: its owner went silent.
            Only with `request`: `other_credentials`, the key is someone else's; `invalid`, the request has no usable key;
            `unclaimed`, a `peek` found no record.
          enum: [acquired, pending, completed, conflict, unknown, other_credentials, invalid, unclaimed]
        key: {type: string, description: "With `request` and `acquired`: the record's key, which later calls give without `tenant` or `caller`."}
        lock_ms: {type: integer, format: int64, description: "With `request` and `acquired`: how long the claim lasts unless renewed."}
        accept_encoding: {type: string, description: "The `Accept-Encoding` to show the handler, if the client's own could lead to an answer that a retry cannot read."}
        token: {type: string, description: With `acquired`.}
        attempt: {type: integer, description: "With `acquired`: 1, or more after a takeover."}
        response:
          $ref: "#/components/schemas/Response"
          description: With `completed`. With `request` it is what to send the client in every state but `acquired`, be that a replay or a problem.
          x-go-type-skip-optional-pointer: false
        response_too_large:
          type: boolean
          description: The middleware could keep only the status of `response`.
        result:
          $ref: "#/components/schemas/Text"
          description: In place of `response`, for a result that was stored over RESP and is no HTTP response.
        encoding: {$ref: "#/components/schemas/Encoding"}
      examples:
        - {state: acquired, token: "1798196400000001", attempt: 1}
        - {state: completed, response: {status: 201, body: '{"id":42}'}}
    Response:
      type: object
      description: An HTTP response as the middleware stores and replays it, of at most 4 MiB.
      additionalProperties: false
      required: [status]
      properties:
        status:
          type: integer
          minimum: 100
          maximum: 599
          x-oapi-codegen-extra-tags: {validate: "min=100,max=599"}
        headers: {$ref: "#/components/schemas/Headers"}
        trailers: {$ref: "#/components/schemas/Headers"}
        body: {type: string, default: "", x-omitempty: false, x-omitzero: false}
        encoding: {$ref: "#/components/schemas/Encoding"}
    Headers:
      type: object
      description: Values by name. Names read back in canonical form, such as `Content-Type`.
      additionalProperties: {type: array, items: {type: string}}
    OperationRef:
      type: object
      additionalProperties: false
      required: [key, token]
      properties:
        key: {$ref: "#/components/schemas/Key"}
        tenant: {$ref: "#/components/schemas/Scope"}
        caller: {$ref: "#/components/schemas/Scope"}
        token: {$ref: "#/components/schemas/Token"}
    Completion:
      type: object
      additionalProperties: false
      required: [key, token, response]
      properties:
        key: {$ref: "#/components/schemas/Key"}
        tenant: {$ref: "#/components/schemas/Scope"}
        caller: {$ref: "#/components/schemas/Scope"}
        token: {$ref: "#/components/schemas/Token"}
        response: {$ref: "#/components/schemas/Response", x-oapi-codegen-extra-tags: {validate: required}}
        request:
          $ref: "#/components/schemas/HTTPRequest"
          description: >-
            That of `begin`, without its body. The claim then ends as in the middleware: 401, 403, 425, 429 and a 503 with
            `Retry-After` abort it, 408, 502 and 504 abandon it, and a response that is too large leaves only its status.
          x-go-type-skip-optional-pointer: false
        on_unknown:
          type: string
          description: With `request`, that of `begin`. Under `retry` a 5xx abandons the claim.
          enum: [hold, retry]
          default: hold
          x-oapi-codegen-extra-tags: {validate: "excluded_without=Request,omitempty,oneof=hold retry"}
        failed:
          type: boolean
          description: With `request`, the handler threw and an error handler answered. That abandons the claim, unless it is a 4xx that is stored.
          x-oapi-codegen-extra-tags: {validate: excluded_without=Request}
        response_too_large:
          type: boolean
          description: With `request`, the body passed 4 MiB and is left out.
          x-oapi-codegen-extra-tags: {validate: excluded_without=Request}
    Settlement:
      type: object
      additionalProperties: false
      required: [key, attempt_id]
      properties:
        attempt_id:
          type: string
          description: That of the record whose outcome was looked into.
          minLength: 1
          x-oapi-codegen-extra-tags: {validate: required}
        completed:
          type: boolean
          description: Frees a completed record, so that its request runs again. Needs the admin role, and no `response`.
        key: {$ref: "#/components/schemas/Key"}
        tenant: {$ref: "#/components/schemas/Scope"}
        caller: {$ref: "#/components/schemas/Scope"}
        response: {$ref: "#/components/schemas/Response", x-go-type-skip-optional-pointer: false}

    # Cache
    Lookup:
      type: object
      additionalProperties: false
      required: [key]
      properties:
        key: {$ref: "#/components/schemas/Key"}
        fill_ms: {$ref: "#/components/schemas/OptionalMillis", description: How long a claim lasts unless renewed. The default is 30 seconds.}
        wait_ms: {$ref: "#/components/schemas/MillisOrZero", description: How long to wait for another's fill instead of answering `busy`.}
        peek: {type: boolean, description: Never claim or wait.}
    Entry:
      type: object
      required: [state]
      properties:
        state:
          type: string
          description: >-
            `hit`: the value is fresh. `stale`: use the value and, with a token, rebuild it too. `fill`:
            rebuild it. `busy`: another caller is at it. `miss`: a peek found nothing to use.
          enum: [hit, stale, fill, busy, miss]
        value: {$ref: "#/components/schemas/Text", description: With `hit` and `stale`.}
        kept: {$ref: "#/components/schemas/Text", description: "With the other states: an outdated copy, within `keep_ms`."}
        encoding: {$ref: "#/components/schemas/Encoding"}
        token: {type: string, description: "The claim, if this caller got it."}
      examples:
        - {state: fill, token: "1798196400000001"}
        - {state: hit, value: "[]"}
    Fill:
      type: object
      additionalProperties: false
      required: [key, token, value, ttl_ms]
      properties:
        key: {$ref: "#/components/schemas/Key"}
        token: {$ref: "#/components/schemas/Token"}
        value: {$ref: "#/components/schemas/Text", description: At most 16 MiB., x-oapi-codegen-extra-tags: {validate: required}}
        encoding: {$ref: "#/components/schemas/Encoding"}
        ttl_ms: {$ref: "#/components/schemas/Millis", description: How long the value is fresh.}
        stale_ms: {$ref: "#/components/schemas/MillisOrZero", description: How much longer it is served while one caller rebuilds it.}
        keep_ms: {$ref: "#/components/schemas/MillisOrZero", description: How much longer still it is shown as `kept`.}
        tags: {type: array, maxItems: 256, items: {type: string}}
    FillRef:
      type: object
      additionalProperties: false
      required: [key, token]
      properties:
        key: {$ref: "#/components/schemas/Key"}
        token: {$ref: "#/components/schemas/Token"}
    FillRenewal:
      type: object
      additionalProperties: false
      required: [key, token, fill_ms]
      properties:
        key: {$ref: "#/components/schemas/Key"}
        token: {$ref: "#/components/schemas/Token"}
        fill_ms: {$ref: "#/components/schemas/Millis"}
    Invalidation:
      type: object
      additionalProperties: false
      properties:
        keys: {$ref: "#/components/schemas/Batch"}
        tags: {$ref: "#/components/schemas/Batch"}
        urls:
          $ref: "#/components/schemas/Batch"
          description: Absolute URLs of pages that the middleware or the proxy cached, for every tenant and variant.
        prefixes:
          $ref: "#/components/schemas/Batch"
          description: >-
            Absolute URLs without a query, at and below which every page is removed. They match whole
            path segments, so `https://shop.example/catalog` reaches `/catalog/7` but not `/catalogue`.
        count: {type: boolean, description: "Answer with how many entries were reached. That takes up to 3 seconds, so it is for people and not for every write."}
    Invalidated:
      type: object
      required: [reached, namespace]
      properties:
        reached: {type: integer, description: The entries that were there just before.}
        partial: {type: boolean, description: "Counting stopped early, so there may have been more. All were invalidated."}
        namespace: {type: string, description: The only one that was touched.}
    Batch:
      type: array
      maxItems: 10000
      items: {type: string, minLength: 1}
      x-oapi-codegen-extra-tags: {validate: "max=10000,dive,required"}

    # Leases
    Lease:
      type: object
      additionalProperties: false
      required: [key, ttl_ms]
      properties:
        key: {$ref: "#/components/schemas/Key"}
        ttl_ms: {$ref: "#/components/schemas/Millis", description: How long the lease lasts unless renewed.}
        holders: {$ref: "#/components/schemas/OptionalCount", description: Makes the key a semaphore with this many slots.}
        wait_ms: {$ref: "#/components/schemas/MillisOrZero", description: How long to wait for the lease.}
    Acquisition:
      type: object
      required: [acquired]
      properties:
        acquired: {type: boolean}
        token: {$ref: "#/components/schemas/Fence"}
      examples:
        - {acquired: true, token: 1798196400000001}
    LeaseRef:
      type: object
      additionalProperties: false
      required: [key, token]
      properties:
        key: {$ref: "#/components/schemas/Key"}
        token: {$ref: "#/components/schemas/Fence"}
    LeaseRenewal:
      type: object
      additionalProperties: false
      required: [key, token, ttl_ms]
      properties:
        key: {$ref: "#/components/schemas/Key"}
        token: {$ref: "#/components/schemas/Fence"}
        ttl_ms: {$ref: "#/components/schemas/Millis"}

    # Jobs.
    NewJob:
      type: object
      additionalProperties: false
      required: [payload]
      properties:
        payload: {$ref: "#/components/schemas/Text", description: At most 4 MiB. Typed workers read it as JSON., x-oapi-codegen-extra-tags: {validate: required}}
        encoding: {$ref: "#/components/schemas/Encoding"}
        delay_ms: {$ref: "#/components/schemas/MillisOrZero", description: How long until the job is due.}
        at: {type: string, format: date-time, description: "When the job is due, instead of `delay_ms`."}
        key:
          type: string
          description: Makes later jobs with the same key duplicates. At most 1 KiB.
          minLength: 1
          x-go-type: "*string"
          x-oapi-codegen-extra-tags: {validate: "omitnil,min=1"}
        keep_ms: {$ref: "#/components/schemas/OptionalMillis", description: How long the key is remembered once the job is due. The default is a day.}
    Enqueued:
      type: object
      required: [id, duplicate]
      properties:
        id: {type: string, description: Unique within the queue.}
        duplicate: {type: boolean, description: "Nothing was added, and `id` is that of the first job with the key."}
      examples:
        - {id: 1798196400000-0, duplicate: false}
    Queue:
      type: object
      required: [name, ready, delayed, running, dead]
      properties:
        name: {type: string}
        ready: {type: integer, description: "Due, and waiting for a worker."}
        delayed: {type: integer, description: "Not yet due, retries included."}
        running: {type: integer, description: Under a live lease.}
        dead: {type: integer}
      examples:
        - {name: kitchen, ready: 3, delayed: 1, running: 10, dead: 0}
    QueuePage:
      type: object
      required: [queues]
      properties:
        queues: {type: array, items: {$ref: "#/components/schemas/Queue"}}
        next: {$ref: "#/components/schemas/Cursor"}
    DeadLetter:
      type: object
      required: [id, job_id, attempts, died, reason]
      properties:
        id: {type: string, description: "Of the letter, to requeue or discard it by."}
        job_id: {type: string}
        attempts: {type: integer}
        died: {type: string, format: date-time}
        reason: {type: string, description: "Of the last failure, cut to 1 KiB."}
        payload: {$ref: "#/components/schemas/Text"}
        encoding: {$ref: "#/components/schemas/Encoding"}
    DeadLetterPage:
      type: object
      required: [letters]
      properties:
        letters: {type: array, items: {$ref: "#/components/schemas/DeadLetter"}}
        next: {$ref: "#/components/schemas/Cursor"}
    Letters:
      type: object
      additionalProperties: false
      required: [letters]
      properties:
        letters:
          type: array
          description: The `id` of each dead letter.
          minItems: 1
          maxItems: 1000
          items: {type: string}
          x-oapi-codegen-extra-tags: {validate: "required,min=1,max=1000"}
    LettersFound:
      type: object
      required: [found]
      properties:
        found: {type: integer}

    # Revocation. Members have the names and units of a token's claims.
    NumericDate:
      type: integer
      format: int64
      description: Seconds since 1970.
      minimum: 0
      maximum: 253402300799
      x-go-type: "*int64"
      x-oapi-codegen-extra-tags: {validate: "omitnil,min=0,max=253402300799"}
    TokenRevocation:
      type: object
      additionalProperties: false
      required: [jti]
      properties:
        jti: {type: string, minLength: 1, x-oapi-codegen-extra-tags: {validate: required}}
        exp: {$ref: "#/components/schemas/NumericDate", description: "When the token expires. Without it, the revocation is kept for good."}
    SubjectRevocation:
      type: object
      additionalProperties: false
      required: [sub]
      properties:
        sub: {type: string, minLength: 1, x-oapi-codegen-extra-tags: {validate: required}}
        before: {$ref: "#/components/schemas/NumericDate", description: "In place of now, for an issuer whose clock differs. At most an hour ahead."}
        keep_ms: {$ref: "#/components/schemas/OptionalMillis", description: "At least the longest life of a token. Without it, the revocation is kept for good."}
    TokenClaims:
      type: object
      additionalProperties: false
      properties:
        jti: {type: string}
        sub: {type: string}
        iat: {$ref: "#/components/schemas/NumericDate"}
        exp: {$ref: "#/components/schemas/NumericDate"}
    RevocationStatus:
      type: object
      required: [revoked]
      properties:
        revoked: {type: boolean, description: Also true for a token that has expired by the server's clock.}

    # API keys
    Scopes:
      type: array
      maxItems: 64
      items: {type: string, description: "1 to 128 ASCII characters without spaces, quotes or backslashes."}
    NewAPIKey:
      type: object
      additionalProperties: false
      required: [name]
      properties:
        name: {type: string, minLength: 1, description: "For people, in at most 200 bytes. It need not be unique."}
        caller: {type: string, description: "Who the key stands for within the tenant. The default is its ID, which a rotation hands on."}
        scopes: {$ref: "#/components/schemas/Scopes"}
        expires: {type: string, format: date-time, description: "Without it, the key works until it is revoked."}
        sha256:
          type: string
          pattern: "^[0-9a-fA-F]{64}$"
          description: Imports the secret that has this digest.
          x-go-type-skip-optional-pointer: false
          x-oapi-codegen-extra-tags: {validate: "omitnil,min=1"}
        prefix: {type: string, description: "The start of an imported secret, in at most 16 bytes."}
    APIKey:
      type: object
      required: [id, tenant, caller, name, scopes, created]
      properties:
        id: {type: string}
        tenant: {type: string}
        caller: {type: string}
        name: {type: string}
        scopes: {$ref: "#/components/schemas/Scopes"}
        prefix: {type: string, description: The start of the secret.}
        secret: {type: string, description: Only in the reply that generated it.}
        created: {type: string, format: date-time}
        expires: {type: string, format: date-time}
        last_used: {type: string, format: date-time, description: To about a minute. A key that was never used has none.}
    APIKeyPage:
      type: object
      required: [keys]
      properties:
        keys: {type: array, items: {$ref: "#/components/schemas/APIKey"}}
        next: {$ref: "#/components/schemas/Cursor"}
    APIKeyRotation:
      type: object
      additionalProperties: false
      required: [keep_ms]
      properties:
        keep_ms:
          type: integer
          format: int64
          minimum: 0
          maximum: 3153600000000
          description: How long the old key goes on working.
          x-go-type: "*int64"
          x-oapi-codegen-extra-tags: {validate: "required,min=0,max=3153600000000"}
    APIKeyCheck:
      type: object
      additionalProperties: false
      required: [secret]
      properties:
        secret: {type: string, minLength: 1, x-oapi-codegen-extra-tags: {validate: required}}
        scopes: {$ref: "#/components/schemas/Scopes", description: The key must have all of these.}
    APIKeyStatus:
      type: object
      required: [valid]
      properties:
        valid: {type: boolean}
        missing_scope: {type: string, description: Why a key that exists is not valid.}
        id: {type: string}
        tenant: {type: string}
        caller: {type: string}
        scopes: {$ref: "#/components/schemas/Scopes"}
        expires: {type: string, format: date-time}

    # Catalog. What a GET shows can be edited and sent back with PUT.
    Policy:
      type: object
      additionalProperties: false
      required: [limits]
      properties:
        name: {$ref: "#/components/schemas/Name", description: "In a request, it must match the path."}
        limits:
          type: array
          description: Only a policy with a meter may have none.
          maxItems: 32
          items: {$ref: "#/components/schemas/Limit"}
          x-oapi-codegen-extra-tags: {validate: "required,max=32,dive"}
        plans:
          type: object
          description: By plan and then by limit, what differs for the tenants on that plan.
          additionalProperties:
            type: object
            additionalProperties: {$ref: "#/components/schemas/Patch"}
          x-oapi-codegen-extra-tags: {validate: "dive,dive"}
        dry_run: {type: boolean, description: "Count and report, but never refuse."}
        meter: {type: boolean, description: "Record what each tenant is admitted, by unit and day, for 13 months."}
        source: {$ref: "#/components/schemas/Source"}
        etag: {$ref: "#/components/schemas/Version"}
    Limit:
      type: object
      additionalProperties: false
      required: [name]
      properties:
        name: {$ref: "#/components/schemas/Name"}
        algorithm: {$ref: "#/components/schemas/Algorithm", description: The default is `fixed_window`.}
        limit: {$ref: "#/components/schemas/OptionalCount", description: "Required, except that a balance has none."}
        period_ms:
          $ref: "#/components/schemas/OptionalMillis"
          description: The window, the time in which a bucket regains `limit`, or the life of a permit.
        calendar:
          type: string
          description: In place of `period_ms`, for a fixed window.
          enum: [day, week, month]
          x-oapi-codegen-extra-tags: {validate: "omitempty,oneof=day week month"}
        time_zone: {type: string, description: The IANA zone of `calendar`., default: UTC}
        burst: {$ref: "#/components/schemas/OptionalCount", description: The size of a token bucket. The default is `limit`.}
        per: {type: string, description: Who shares the allowance., enum: [tenant, caller, address, all], default: tenant}
        unit: {$ref: "#/components/schemas/Name", description: "What is counted, if not requests."}
        penalty_ms: {$ref: "#/components/schemas/OptionalMillis", description: How long the limit stays closed once it is exceeded. A reset lifts that.}
        notify_at:
          type: array
          description: When a tenant's use raises an alert, as percentages such as `"80%"`, or for a balance as amounts left.
          maxItems: 8
          items:
            oneOf: [{type: string}, {type: integer, format: int64}]
            x-go-type: json.RawMessage
        durable: {type: boolean, description: A charge is on disk before the reply.}
        dry_run: {type: boolean, description: "Count and report, but never refuse."}
    Patch:
      type: object
      description: New figures for a limit. Those left out stay as they are.
      additionalProperties: false
      properties:
        limit: {$ref: "#/components/schemas/Allowance"}
        unlimited: {$ref: "#/components/schemas/Unlimited"}
        burst: {$ref: "#/components/schemas/OptionalCount"}
        period_ms: {$ref: "#/components/schemas/OptionalMillis"}
    Tenant:
      type: object
      additionalProperties: false
      properties:
        name: {type: string, description: "In a request, it must match the path."}
        plan: {$ref: "#/components/schemas/Name"}
        overrides:
          type: array
          description: Applied after the plan, in order.
          maxItems: 256
          items: {$ref: "#/components/schemas/Override"}
          x-oapi-codegen-extra-tags: {validate: "max=256,dive"}
        blocked: {type: boolean, description: Refuse every check.}
        exempt: {type: boolean, description: "Allow every check, uncounted."}
        billing_day:
          type: integer
          description: The day on which the tenant's month begins. A shorter month uses its last day.
          minimum: 1
          maximum: 31
          default: 1
          x-go-type: "*int64"
          x-oapi-codegen-extra-tags: {validate: "omitnil,min=1,max=31"}
        source: {$ref: "#/components/schemas/Source"}
        etag: {$ref: "#/components/schemas/Version"}
    Override:
      type: object
      description: New figures for one limit of one policy.
      additionalProperties: false
      required: [policy, name]
      properties:
        policy: {$ref: "#/components/schemas/Name"}
        name: {$ref: "#/components/schemas/Name", description: The name of the limit.}
        limit: {$ref: "#/components/schemas/Allowance"}
        unlimited: {$ref: "#/components/schemas/Unlimited"}
        burst: {$ref: "#/components/schemas/OptionalCount"}
        period_ms: {$ref: "#/components/schemas/OptionalMillis"}
        expires: {type: string, format: date-time, description: "Without it, the override stays."}
    AccessKey:
      type: object
      additionalProperties: false
      required: [role]
      properties:
        name: {$ref: "#/components/schemas/Name", description: "In a request, it must match the path."}
        role: {$ref: "#/components/schemas/Role"}
        namespace: {$ref: "#/components/schemas/Name", description: The private set of keys and counters that it uses. The default is `default`.}
        scripts: {type: boolean, description: It may run Lua over RESP.}
        secret: {type: string, minLength: 16, description: "Stored hashed. A reply shows only a generated one, once."}
        source: {$ref: "#/components/schemas/Source"}
        etag: {$ref: "#/components/schemas/Version"}
    MeterRow:
      type: object
      required: [day, tenant, policy, unit, amount]
      properties:
        day: {type: string, description: In UTC.}
        tenant: {type: string}
        policy: {type: string}
        unit: {type: string, description: "`requests` for the cost."}
        amount: {type: integer, format: int64}
    MeterPage:
      type: object
      required: [meters]
      properties:
        meters: {type: array, items: {$ref: "#/components/schemas/MeterRow"}}
        next: {$ref: "#/components/schemas/Cursor"}
      examples:
        - {meters: [{day: "2026-01-31", tenant: acme, policy: api, unit: tokens, amount: 5000}]}
    PolicyPage:
      type: object
      required: [policies]
      properties:
        policies: {type: array, items: {$ref: "#/components/schemas/Policy"}}
        next: {$ref: "#/components/schemas/Cursor"}
    TenantPage:
      type: object
      required: [tenants]
      properties:
        tenants: {type: array, items: {$ref: "#/components/schemas/Tenant"}}
        next: {$ref: "#/components/schemas/Cursor"}
      examples:
        - {tenants: [{name: acme, plan: pro, source: api, etag: '"5d41402abc4b2a76"'}], next: acme}
    AccessKeyPage:
      type: object
      required: [keys]
      properties:
        keys: {type: array, items: {$ref: "#/components/schemas/AccessKey"}}
        next: {$ref: "#/components/schemas/Cursor"}
    Cursor:
      type: string
      description: Give it as `after` for the next page. The last page has none.
    DryRunStart:
      type: object
      additionalProperties: false
      required: [duration_ms]
      properties:
        duration_ms: {$ref: "#/components/schemas/Millis", description: How long from now the dry run lasts.}
    DryRun:
      type: object
      required: [active]
      properties:
        active: {type: boolean}
        until: {type: string, format: date-time}
      examples:
        - {active: true, until: "2030-01-01T09:45:00Z"}

    # Inspection
    FoundTenantPage:
      type: object
      required: [tenants]
      properties:
        tenants: {type: array, items: {$ref: "#/components/schemas/FoundTenant"}}
        next: {$ref: "#/components/schemas/Cursor"}
        partial: {$ref: "#/components/schemas/Partial"}
    FoundTenant:
      type: object
      required: [name, in_catalog, blocked, exempt]
      properties:
        name: {type: string}
        in_catalog: {type: boolean}
        plan: {type: string}
        blocked: {type: boolean}
        exempt: {type: boolean}
    PolicyImpact:
      type: object
      required: [tenants, refused_before, refused_after, newly_refused, names]
      properties:
        tenants: {type: integer, format: int64, description: Those with counters or history in the policy.}
        refused_before: {type: integer, format: int64}
        refused_after: {type: integer, format: int64}
        newly_refused: {type: integer, format: int64, description: Refused after the change and not before.}
        names: {type: array, items: {type: string}, description: The first ten of those.}
        partial: {$ref: "#/components/schemas/Partial"}
    CallerRanking:
      type: object
      required: [callers, total]
      properties:
        callers: {type: array, items: {$ref: "#/components/schemas/CallerUsage"}, description: The nearest to its limit first.}
        total: {type: integer, format: int64, description: How many were ranked.}
    CallerUsage:
      type: object
      required: [share, limit]
      properties:
        caller: {type: string}
        address: {type: string, description: In place of a missing caller.}
        share: {type: number, format: double}
        limit: {$ref: "#/components/schemas/LimitUsage"}
    UsageRanking:
      type: object
      required: [tenants, total]
      properties:
        total: {type: integer, format: int64, description: How many rows were ranked.}
        partial: {$ref: "#/components/schemas/Partial"}
        tenants: {type: array, items: {$ref: "#/components/schemas/TenantUsage"}, description: The nearest to its limit first.}
    TenantUsage:
      type: object
      required: [tenant, policy, blocked, exempt, share, limit]
      properties:
        tenant: {type: string}
        policy: {type: string}
        plan: {type: string}
        blocked: {type: boolean}
        exempt: {type: boolean}
        share: {type: number, format: double, description: "`used` over `capacity`. At least 1 without room, and above 1 in debt."}
        limit: {$ref: "#/components/schemas/LimitUsage"}
    RecordState:
      type: string
      enum: [pending, completed, unknown]
    Record:
      type: object
      required: [key, state, attempt, attempt_id, on_unknown, began, size]
      properties:
        key: {type: string, description: "The whole key, which `settle` takes without `tenant` and `caller`."}
        client_key: {type: string, description: "The `Idempotency-Key`, if the key was scoped as the middleware does."}
        tenant: {type: string}
        caller: {type: string}
        state: {$ref: "#/components/schemas/RecordState"}
        attempt: {type: integer, format: int64}
        attempt_id: {type: string, description: "Names the latest attempt, for `settle`. It is the token that the attempt's owner got."}
        method: {type: string}
        path: {type: string, description: Without the query.}
        on_unknown: {type: string, description: "`hold` or `retry`."}
        database: {type: string, description: "The service that commits the response in its own database. Such a record needs no settling, is left out of a list of `unknown` ones, and cannot be freed once completed."}
        began: {type: string, format: date-time, description: When the first attempt claimed the key.}
        locked_until: {type: string, format: date-time, description: When a pending outcome becomes unknown unless renewed.}
        expires: {type: string, format: date-time}
        status: {type: integer, description: Of the stored response.}
        response_too_large: {type: boolean, description: "Only the status could be kept, so the middleware and the proxy answer retries with 410."}
        settled_for_ms: {type: integer, format: int64, description: "For an unknown outcome: how long a response would be replayed that settled it now. Absent if that is for good."}
        size: {type: integer, description: "Of what is stored, in bytes."}
        stored: {$ref: "#/components/schemas/Stored", x-go-type-skip-optional-pointer: false}
      examples:
        - {key: "penstock:idem:acme::7d1e0c52", client_key: 7d1e0c52, tenant: acme, state: unknown, attempt: 1, attempt_id: "1798196400000001", method: POST, path: /payments, on_unknown: hold, began: "2030-01-01T09:30:12Z", size: 0}
    RecordPage:
      type: object
      required: [records]
      properties:
        records: {type: array, items: {$ref: "#/components/schemas/Record"}}
        next: {$ref: "#/components/schemas/Cursor"}
    CachedEntry:
      type: object
      required: [key, state, filling, size]
      properties:
        key: {type: string}
        state:
          type: string
          description: A `stale` value is served while it is rebuilt. A `kept` one serves only errors and revalidation.
          enum: [fresh, stale, kept]
        filling: {type: boolean, description: Someone is rebuilding it.}
        tags: {type: array, items: {type: string}}
        size: {type: integer, description: In bytes.}
        fresh_until: {type: string, format: date-time}
        expires: {type: string, format: date-time}
        url: {type: string, description: "For a cached page: its URL without the scheme, such as `//shop.example/catalog`."}
        tenant: {type: string}
        caller: {type: string}
        vary: {type: array, items: {type: string}}
        variant: {type: array, items: {type: string}, description: "For people: what tells the entry from others of its page. Request headers are kept only as digests."}
        status: {type: integer, description: Of the stored response.}
        pass: {type: boolean, description: It only marks that the last response could not be stored.}
        stored: {$ref: "#/components/schemas/Stored", x-go-type-skip-optional-pointer: false}
    CachedEntryPage:
      type: object
      required: [entries]
      properties:
        entries: {type: array, items: {$ref: "#/components/schemas/CachedEntry"}}
        next: {$ref: "#/components/schemas/Cursor"}
    Stored:
      type: object
      description: What a record or an entry holds. Only the admin role sees it.
      properties:
        response: {$ref: "#/components/schemas/Response", x-go-type-skip-optional-pointer: false}
        response_too_large: {type: boolean, description: The middleware could keep only the status of `response`.}
        value: {$ref: "#/components/schemas/Text", description: "In place of `response`, for what is no HTTP response."}
        encoding: {$ref: "#/components/schemas/Encoding"}
        unzipped: {$ref: "#/components/schemas/Unzipped", x-go-type-skip-optional-pointer: false}
    Unzipped:
      type: object
      description: The text in a gzip body, up to 64 KiB.
      required: [body]
      properties:
        body: {type: string}
        truncated: {type: boolean}

    # Routes
    Route:
      type: object
      required: [line, path]
      properties:
        line: {type: integer, description: Where it starts in the config file.}
        methods: {type: array, items: {type: string}, description: Absent for any.}
        host: {type: string}
        path: {type: string}
        upstream: {type: string, description: Absent for that of `--upstream`.}
        tenant: {type: string, description: "For people: where the tenant is found."}
        token: {type: string, description: "`required` or `optional`, if it reads a JSON Web Token."}
        api_key: {type: string, description: "`required` or `optional`, if it reads an API key."}
        policies: {type: array, items: {type: string}, description: Those that it charges.}
        usage: {type: array, items: {type: string}, description: The policies whose usage the proxy answers with.}
        idempotency: {type: boolean}
        cache: {type: boolean}
    RouteList:
      type: object
      required: [routes]
      properties:
        routes: {type: array, items: {$ref: "#/components/schemas/Route"}}
    DescribedRequest:
      type: object
      additionalProperties: false
      required: [method, url]
      properties:
        method: {type: string, minLength: 1, x-oapi-codegen-extra-tags: {validate: required}}
        url: {type: string, description: "A path, or a URL with or without its scheme.", minLength: 1, x-oapi-codegen-extra-tags: {validate: required}}
        headers: {$ref: "#/components/schemas/Headers"}
    Explanation:
      type: object
      required: [rows]
      properties:
        rows: {type: array, items: {$ref: "#/components/schemas/ExplanationRow"}}
        line: {type: integer, description: Of the route that it takes.}
        tenant: {type: string, description: "Absent if it has none, or an API key names it."}
    ExplanationRow:
      type: object
      description: One fact, for people.
      required: [text]
      properties:
        label: {type: string, description: Absent where it goes on from the row before.}
        text: {type: string}

    # Server
    Grant:
      type: object
      required: [role, namespace]
      properties:
        name: {type: string, description: The name of the access key.}
        role: {$ref: "#/components/schemas/Role"}
        namespace: {type: string}
      examples:
        - {name: shop, role: app, namespace: shop}
    Namespaces:
      type: object
      required: [namespaces]
      properties:
        namespaces: {type: array, items: {type: string}}
      examples:
        - {namespaces: [default, shop]}
    Stats:
      type: object
      required: [uptime_ms, healthy, checks, claims, cache, doors, latency_bounds_us, pools]
      properties:
        uptime_ms: {type: integer, format: int64}
        healthy: {type: boolean, description: Writes can be made durable.}
        checks: {$ref: "#/components/schemas/CheckStats"}
        claims: {$ref: "#/components/schemas/ClaimStats"}
        cache: {$ref: "#/components/schemas/CacheStats"}
        doors: {type: array, items: {$ref: "#/components/schemas/DoorStats"}}
        latency_bounds_us: {type: array, items: {type: integer, format: int64}, description: "The upper bound of each latency bucket but the last, in microseconds."}
        store: {$ref: "#/components/schemas/StoreStats", x-go-type-skip-optional-pointer: false}
        pools: {type: array, items: {$ref: "#/components/schemas/PoolStats"}}
    PoolStats:
      type: object
      description: Room of one kind, in the store or for requests in flight.
      required: [name, state, elastic, used_bytes, bound_bytes, refused_full, refused_over_share]
      properties:
        name: {type: string, examples: [records]}
        state: {type: string, description: "`ok`, `low`, `refusing` or `full`."}
        elastic: {type: boolean, description: "Being full is no fault, since what does not fit is evicted, waits or goes elsewhere."}
        used_bytes: {type: integer, format: int64}
        bound_bytes: {type: integer, format: int64, description: Zero if there is no bound.}
        refused_full: {type: integer, format: int64, description: Requests that found no room.}
        refused_over_share: {type: integer, format: int64, description: Requests whose sender had its share already.}
    CheckStats:
      type: object
      description: Checks of policies and single limits.
      required: [allowed, refused, would_refuse]
      properties:
        allowed: {type: integer, format: int64}
        refused: {type: integer, format: int64}
        would_refuse: {type: integer, format: int64, description: Allowed only because of a dry run.}
    ClaimStats:
      type: object
      description: Claims on idempotency keys, by what they found.
      required: [acquired, replayed, pending, conflict, unknown]
      properties:
        acquired: {type: integer, format: int64}
        replayed: {type: integer, format: int64}
        pending: {type: integer, format: int64}
        conflict: {type: integer, format: int64}
        unknown: {type: integer, format: int64}
    CacheStats:
      type: object
      description: Reads of the cache by what the reader got, and fills.
      required: [hits, loads_saved, loads, misses, fills]
      properties:
        hits: {type: integer, format: int64, description: A fresh value.}
        loads_saved: {type: integer, format: int64, description: "A stale copy, or the fill that it waited for, in place of a load of its own."}
        loads: {type: integer, format: int64, description: The claim to rebuild the value.}
        misses: {type: integer, format: int64, description: Neither a value nor the claim.}
        fills: {type: integer, format: int64, description: Values stored.}
    DoorStats:
      type: object
      description: One way into the server.
      required: [connections, name, latency_counts]
      properties:
        connections: {type: integer, format: int64, description: Open now. Gateway checks use those of `http`.}
        name: {type: string, description: "`resp`, `http`, `gateway` or `grpc`."}
        latency_counts: {type: array, items: {type: integer, format: int64}, description: "Requests in each bucket, not cumulative."}
    StoreStats:
      type: object
      description: The embedded back end.
      required: [keys, memory_bytes, max_memory_bytes, disk_bytes, waiters, evictions, expirations, durable]
      properties:
        keys: {type: integer, format: int64}
        memory_bytes: {type: integer, format: int64, description: Taken by keys and values.}
        max_memory_bytes: {type: integer, format: int64, description: Zero if there is no bound.}
        disk_bytes: {type: integer, format: int64}
        waiters: {type: integer, format: int64, description: Operations that are waiting for a key.}
        evictions: {type: integer, format: int64}
        expirations: {type: integer, format: int64}
        durable: {type: boolean, description: There is a data directory.}
    Health:
      type: object
      required: [status]
      properties:
        status: {type: string, examples: [ok, degraded]}
        pools:
          type: object
          description: The state of each pool that is `low`, `refusing` or `full`.
          additionalProperties: {type: string}
