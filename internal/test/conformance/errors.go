package conformance

import (
	"errors"
	"strings"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
)

func errorTests() map[string]func(*suite) {
	return map[string]func(*suite){
		"Errors/BadInputNamesItsField": badInputNamesItsField,
		"Errors/WrongTypeKeepsTheKey":  wrongTypeKeepsTheKey,
		"Errors/UnknownPolicy":         unknownPolicy,
	}
}

func only[T any](_ T, err error) error { return err }

func badInputNamesItsField(s *suite) {
	begin := func(key string, req core.Request) error { return only(s.Begin(s.ctx, key, req)) }
	for field, err := range map[string]error{
		"key":         begin(strings.Repeat("k", core.MaxKeySize+1), core.Request{Fingerprint: "fp"}),
		"fingerprint": begin("order", core.Request{}),
		"lock":        begin("order", core.Request{Fingerprint: "fp", Lock: time.Hour, Retention: time.Minute}),
		"retention":   begin("order", core.Request{Fingerprint: "fp", Retention: core.MaxRetention + time.Second}),
		"wait":        begin("order", core.Request{Fingerprint: "fp", Wait: -1}),
		"on_unknown":  begin("order", core.Request{Fingerprint: "fp", OnUnknown: "guess"}),
		"result":      s.Complete(s.ctx, "order", 1, make([]byte, core.MaxResultSize+1)),
		"value":       s.Put(s.ctx, "page", core.Item{TTL: time.Hour, Value: make([]byte, core.MaxValueSize+1)}),
		"tag":         s.Put(s.ctx, "page", item("v", "")),
		"ttl":         only(s.Acquire(s.ctx, "lock", core.Lease{})),
		"cost":        only(s.Check(s.ctx, inline(core.Limit{Limit: 1, Period: time.Hour}), core.Charge{Cost: 2})),
	} {
		if invalid, ok := errors.AsType[*core.InvalidError](err); !ok || invalid.Field != field {
			s.t.Errorf("a bad %s gave %v", field, err)
		}
	}
	s.begin(core.Request{}, core.Acquired)
	s.get(core.Lookup{}, core.Fill, "")
}

func wrongTypeKeepsTheKey(s *suite) {
	s.begin(core.Request{}, core.Acquired)
	s.is(s.Put(s.ctx, "page", item("v")), nil)
	s.is(only(s.Get(s.ctx, "order", core.Lookup{})), core.ErrWrongType)
	s.is(s.Put(s.ctx, "order", item("v")), core.ErrWrongType)
	s.is(s.Invalidate(s.ctx, []string{"page", "order"}, nil), core.ErrWrongType)
	s.is(only(s.Acquire(s.ctx, "order", core.Lease{TTL: time.Second})), core.ErrWrongType)
	s.is(only(s.Begin(s.ctx, "page", core.Request{Fingerprint: "fp"})), core.ErrWrongType)
	s.begin(core.Request{}, core.Pending)
	s.get(core.Lookup{}, core.Hit, "v")
}

func unknownPolicy(s *suite) {
	s.is(only(s.Check(s.ctx, core.Subject{Policy: "missing", Tenant: "acme"}, core.Charge{})), core.ErrUnknownPolicy)
}
