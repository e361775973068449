package scenario

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/internal/httpx/problem"
)

// Probe checks the instances of a probe, which share one store and forward to origin.
func Probe(t *testing.T, origin *Origin, urls ...string) { probe(t, origin, urls, true) }

// ProbeWithoutCache is [Probe] for a program that has only idempotency and limits.
func ProbeWithoutCache(t *testing.T, origin *Origin, urls ...string) { probe(t, origin, urls, false) }

func probe(t *testing.T, origin *Origin, urls []string, cache bool) {
	scenarios := map[string]func(*testing.T, fleet, *Origin){
		"idempotency/duplicates wait for one run":     duplicatesWait,
		"idempotency/a running request is a conflict": duplicateConflicts,
		"idempotency/keys":                            keysAreChecked,
		"idempotency/fingerprint":                     fingerprintDecides,
		"idempotency/scope":                           keysAreScoped,
		"idempotency/headers":                         replayHeaders,
		"idempotency/what is stored":                  finalAnswersAreStored,
		"idempotency/hang-up":                         runOutlivesClient,
		"idempotency/unknown outcome":                 unknownOutcome,

		"limits/exact":       quotaIsExact,
		"limits/all or none": refusalsCostNothing,
		"limits/in flight":   permitsComeBack,

		"cache/one load":             oneLoad,
		"cache/headers":              cachedHeaders,
		"cache/unstorable":           unstorableIsNotShared,
		"cache/credentials":          credentialsAreKeptApart,
		"cache/variants and purges":  purgesReachVariants,
		"cache/purge during a fill":  purgeBeatsFill,
		"cache/keys":                 keysLeaveOut,
		"cache/groups":               groupsAreInvalidated,
		"cache/prefixes":             prefixesAreInvalidated,
		"cache/a tenant's write":     writesSpareOtherTenants,
		"cache/takeover":             oneWaiterTakesOver,
		"cache/hang-up":              fillOutlivesClient,
		"cache/stale while rebuilt":  staleWhileRevalidate,
		"cache/stale after an error": staleIfError,
	}
	for _, name := range slices.Sorted(maps.Keys(scenarios)) {
		if cache || !strings.HasPrefix(name, "cache/") {
			t.Run(name, func(t *testing.T) { scenarios[name](t, newFleet(t, urls...), origin) })
		}
	}
}

const replayed = "Idempotent-Replayed"

func duplicatesWait(t *testing.T, f fleet, o *Origin) {
	p := o.page(t, "/idem/wait", holding(1))
	all := f.start(50, p.keyed())
	p.release()
	all().say("v1")
	p.ran(1)
}

func duplicateConflicts(t *testing.T, f fleet, o *Origin) {
	p := o.page(t, "/idem/hold", holding(1))
	first := f.start(1, p.keyed())
	p.awaitRuns(1)
	f.send(p.keyed()).is(inProgress).has("Retry-After", "")
	p.release()
	first()[0].says("v1", replayed, "")
	f.send(p.keyed()).says("v1", replayed, "true")
}

func keysAreChecked(t *testing.T, f fleet, o *Origin) {
	p := o.page(t, "/idem/hold")
	f.send(post(p.path, "")).says("v1")
	f.send(post(p.path, "")).says("v2")
	f.send(p.keyed()).says("v3")
	f.send(p.keyed().with("Idempotency-Key", `"`+p.id+`"`)).says("v3")
	f.send(p.keyed().with("Idempotency-Key", `""`)).is(keyInvalid)
	f.send(p.keyed().with("Idempotency-Key", strings.Repeat("k", 256))).is(keyInvalid)
	f.send(post("/idem/wait/"+p.id, "")).is(keyMissing)
	p.ran(3)
}

func fingerprintDecides(t *testing.T, f fleet, o *Origin) {
	p := o.page(t, "/idem/hold")
	key := p.keyed().headers
	f.send(p.keyed()).says("v1")
	f.send(post(p.path, `{"b":2, "a":1}`, key...)).says("v1")
	f.send(post(p.path, `{"a":1,"b":3}`, key...)).is(keyReused)
	f.send(post(p.path+"?again", p.keyed().body, key...)).is(keyReused)
	f.send(request{http.MethodPut, p.path, p.keyed().body, key}).is(keyReused)
}

func keysAreScoped(t *testing.T, f fleet, o *Origin) {
	p := o.page(t, "/idem/hold")
	for range 2 {
		f.send(p.keyed().with("X-Tenant", "a:b")).says("v1")
		f.send(p.keyed().with("X-Tenant", "a", "X-Caller", "b")).says("v2")
		f.send(p.keyed().with("Authorization", "Bearer one")).says("v3")
	}
	f.send(p.keyed().with("Authorization", "Bearer two")).is(otherCredentials)
	f.send(p.keyed().with("X-Tenant", "a", "X-Caller", "b", "Authorization", "Bearer new")).says("v2")
}

func replayHeaders(t *testing.T, f fleet, o *Origin) {
	p := o.page(t, "/idem/hold", setting("X-Own", "1", "Set-Cookie", "a=b"), firstAnswers(http.StatusCreated))
	f.send(p.keyed().with("X-Request-Id", "one")).is("201", "Set-Cookie", "a=b", "X-Request-Id", "one")
	f.send(p.keyed().with("X-Request-Id", "two")).is("201", "Set-Cookie", "", "X-Request-Id", "two", "X-Own", "1")
}

func finalAnswersAreStored(t *testing.T, f fleet, o *Origin) {
	for status, again := range map[int]string{422: "422", 500: "500", 403: "v2", 429: "v2"} {
		p := o.page(t, "/idem/hold", firstAnswers(status))
		f.send(p.keyed())
		f.send(p.keyed()).says(again)
	}
}

func runOutlivesClient(t *testing.T, f fleet, o *Origin) {
	p := o.page(t, "/idem/wait", holding(1))
	hangUp := f.abandon(p.keyed())
	p.awaitRuns(1)
	hangUp()
	retry := f.start(1, p.keyed())
	p.release()
	retry()[0].says("v1", replayed, "true")
}

func unknownOutcome(t *testing.T, f fleet, o *Origin) {
	held, retried := o.page(t, "/idem/hold", firstBreaks), o.page(t, "/idem/retry", firstBreaks)
	f.send(held.keyed()).is("500")
	f.send(held.keyed()).is(outcomeUnknown)
	held.ran(1)

	f.send(retried.keyed()).is("500")
	f.send(retried.keyed()).says("v2", "X-Attempt", "2")
	f.send(retried.keyed()).says("v2", replayed, "true")
}

func quotaIsExact(t *testing.T, f fleet, o *Origin) {
	p := o.page(t, "/limit/exact")
	f.send(p.metered()).is("200").has("RateLimit", `"tenant";r=99`).has("RateLimit-Policy", `"tenant";q=100;w=86400`)
	f.start(299, p.metered())().are(map[string]int{"200": 99, limitExceeded: 200})
	p.ran(100)
}

func refusalsCostNothing(t *testing.T, f fleet, o *Origin) {
	p := o.page(t, "/limit/pair")
	f.start(50, p.metered().with("X-Caller", "ann"))().are(map[string]int{"200": 5, limitExceeded: 45})
	f.start(5, p.metered().with("X-Caller", "bob"))().are(map[string]int{"200": 5})

	var refusal problem.Problem
	f.send(p.metered().with("X-Caller", "bob")).is(limitExceeded).has("Retry-After", "").decode(&refusal)
	if refusal.Limit != "user" {
		t.Errorf("the refusal names the limit %q", refusal.Limit)
	}
}

func permitsComeBack(t *testing.T, f fleet, o *Origin) {
	p := o.page(t, "/limit/flight", holding(2))
	held := f.start(2, p.metered())
	p.awaitRuns(2)
	f.send(p.metered()).is(limitExceeded)
	p.release()
	held().are(map[string]int{"200": 2})
	f.sendWhile(p.metered(), limitExceeded).says("v3")
}
