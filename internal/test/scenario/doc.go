// Package scenario is one black-box HTTP suite for every implementation of the
// middleware. It is pointed at the URLs of running programs that share a
// store, and spreads its requests over them. There are two kinds of program,
// so that no example needs a route that is only for tests.
//
// # The shop
//
// [Shop] checks a program with the routes of examples/shop.
//
// # The probe
//
// [Probe] checks a program like the one in the probe directory. Behind all its
// routes stands one handler, which forwards the request to an [Origin] in the
// test's process, adds Idempotency-Attempt, and copies the answer. If that
// fails, it panics or throws. So the test counts, holds and scripts every run.
//
// Its outermost middleware echoes X-Request-Id and turns a panic into a 500.
// The tenant and caller are the headers X-Tenant and X-Caller.
//
//	/idem/hold/{id}     idempotency with a lock of 2 s
//	/idem/retry/{id}    the same, with on_unknown retry
//	/idem/wait/{id}     a key is required, and duplicates wait for 20 s
//	/limit/exact/{id}   policy probe: a bucket "tenant" of 100 in 24 h
//	/limit/pair/{id}    policy pair: buckets "tenant" of 20 and, per caller, "user" of 5 in 24 h
//	/limit/flight/{id}  policy flight: "flight", 2 requests at once, with permits of 2 s
//	/cache/shared/{id}  a cache with a TTL of 60 s, a wait of 20 s and a lock of 2 s
//	/cache/caller/{id}  the same, per caller
//	/cache/narrow/{id}  as shared, without utm_* and _ga*, sorted, varying on X-Shape, with X-Device from the key function
//	POST /purge?tag=x   purges the tag and answers 204
//
// The limits are inline, wait 20 s for the store, and deny in an outage.
//
// [Faults] also needs /limit/allow/{id}, /limit/local/{id} and /limit/deny/{id}:
// policy outage, a bucket "tenant" of 5 in 24 h, with the default timeout and
// that outage mode.
package scenario
