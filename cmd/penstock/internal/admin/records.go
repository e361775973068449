package admin

import (
	"context"
	"fmt"
	"net/http"

	"github.com/penstock-gateway/penstock/cmd/penstock/internal/remote"
)

// A RecordFilter picks idempotency records. Empty fields match any.
type RecordFilter struct {
	Key            string // a client's Idempotency-Key, or the whole key of a record
	Tenant, Caller string
	State          string
}

func (f RecordFilter) target() string {
	return with("/v1/idempotency/records", "key", f.Key, "tenant", f.Tenant, "caller", f.Caller, "state", f.State)
}

// Records prints the records that match.
func (s *Session) Records(ctx context.Context, f RecordFilter) error {
	return s.list(ctx, f.target(), table{"records", "tenant caller client_key state status method path attempt attempt_id began key",
		"No record matches in this namespace; --namespace names another. A request leaves none if it never arrived, had no effect, or is past its retention."})
}

// record finds the one record that matches. A whole key needs no search.
func (s *Session) record(ctx context.Context, f RecordFilter) (object, error) {
	if f.Tenant == "" && f.Caller == "" {
		record, err := s.get(ctx, with("/v1/idempotency/record", "key", f.Key))
		// A 409 is another kind of value that happens to have the client's key as its name.
		if status := remote.StatusOf(err); status != http.StatusNotFound && status != http.StatusConflict {
			return record, err
		}
	}
	found, _, err := s.collect(ctx, f.target(), "records", 2)
	switch {
	case err != nil:
		return nil, err
	case len(found) == 0:
		return nil, fmt.Errorf("a record with the key %q is %w in this namespace; --namespace names another", f.Key, ErrNotFound)
	case len(found) > 1:
		return nil, fmt.Errorf(`the key %q is %w: add --tenant and --caller, or give the whole key that "penstock records list" shows`, f.Key, ErrAmbiguous)
	}
	return s.get(ctx, with("/v1/idempotency/record", "key", text(found[0]["key"])))
}

// Record prints the one record that matches.
func (s *Session) Record(ctx context.Context, f RecordFilter) error {
	record, err := s.record(ctx, f)
	if err != nil {
		return err
	}
	if record["response_too_large"] == true {
		fmt.Fprintln(s.Err, "The answer was too large to store. Retries get 410, and the request does not run again.")
	}
	return s.printObject(record)
}

// A Response is what the retries of a settled request get.
type Response struct {
	Status int
	Header http.Header
	Body   Content
}

// Settle gives the unknown outcome of an attempt its response.
func (s *Session) Settle(ctx context.Context, f RecordFilter, attempt string, r Response) error {
	response := object{"status": r.Status}
	if len(r.Header) > 0 {
		response["headers"] = r.Header
	}
	if err := s.encode(r.Body, response, "body"); err != nil {
		return err
	}
	return s.settle(ctx, f, object{"attempt_id": attempt, "response": response})
}

// Free forgets the outcome of an attempt, so that the next retry runs. It must be
// unknown or, if the caller says so, completed.
func (s *Session) Free(ctx context.Context, f RecordFilter, attempt string, completed bool) error {
	return s.settle(ctx, f, object{"attempt_id": attempt, "completed": completed})
}

func (s *Session) settle(ctx context.Context, f RecordFilter, body object) error {
	record, err := s.record(ctx, f)
	if err != nil {
		return err
	}
	key := text(record["key"])
	body["key"] = key
	if _, err := s.call(ctx, http.MethodPost, "/v1/idempotency/settle", body); err != nil {
		return s.withState(ctx, key, err)
	}
	line := fmt.Sprintf("Freed %s. The next retry runs.", Quote(key))
	if body["response"] != nil {
		line = fmt.Sprintf("Settled %s. Retries get this response.", Quote(key))
		if kept := record["settled_for_ms"]; kept != nil {
			line = fmt.Sprintf("Settled %s. Retries get this response for %s, and a later one runs again.", Quote(key), cell("settled_for_ms", kept))
		}
	}
	return s.printLine(object{"key": key}, line)
}

// withState adds to a refused settlement what the record is now.
func (s *Session) withState(ctx context.Context, key string, refusal error) error {
	if remote.StatusOf(refusal) != http.StatusConflict {
		return refusal
	}
	record, err := s.get(ctx, with("/v1/idempotency/record", "key", key))
	if err != nil {
		return refusal
	}
	return fmt.Errorf("%w It is now %s, with the attempt_id %s", refusal, Quote(text(record["state"])), Quote(text(record["attempt_id"])))
}
