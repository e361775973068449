package txtable

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-gateway/penstock/internal/httpx/problem"
)

// The SQLSTATE codes that are told apart within their class.
const (
	notNullViolation    = "23502"
	readOnly            = "25006" // a primary that has become a standby
	noTransaction       = "25P01"
	inFailedTransaction = "25P02"
	noSavepoint         = "3B001"
)

var (
	// ErrNoTable means that the table has not been created.
	ErrNoTable = errors.New("penstock: the table penstock_idempotency does not exist: call CreateTable, or run what `penstock sql` prints")

	// ErrNoConnection is what a driver wraps around the failure to get a connection.
	ErrNoConnection = errors.New("penstock: no database connection: the pool is used up, or the database cannot be reached")

	// ErrEnded means that the handler has ended the transaction. What it wrote before or after that may be committed.
	ErrEnded = errors.New("the handler committed or rolled back the request's transaction, which only the middleware may end")

	errRefusedEnd = errors.New("the handler must not commit or roll back the request's transaction")
)

// sqlState returns PostgreSQL's code for err, or "" if err is not PostgreSQL's answer.
func sqlState(err error) string {
	var coded interface{ SQLState() string }
	if errors.As(err, &coded) {
		return coded.SQLState()
	}
	return ""
}

func inClass(err error, classes ...string) bool {
	state := sqlState(err)
	return len(state) == 5 && slices.Contains(classes, state[:2])
}

// isConflict reports a serialization failure or a deadlock.
func isConflict(err error) bool { return inClass(err, "40") }

// Refused reports whether a commit that failed with err has certainly not happened.
func Refused(err error) bool {
	return errors.Is(err, errRefusedEnd) || sqlState(err) != "" && !inClass(err, "08", "57", "58", "XX")
}

// Problem returns what to tell a client whose request has had no effect because
// of err. The error's own text, which may name hosts, is left for the log.
func Problem(err error) *problem.Problem {
	retry := func(cause string) *problem.Problem {
		return problem.New(problem.Unavailable, cause+" Nothing was committed. Retry with the same key.").After(time.Second)
	}
	switch {
	case errors.Is(err, ErrNoTable), sqlState(err) == "42P01":
		return problem.New(problem.Misconfigured, "The service's database has no table penstock_idempotency.")
	case inClass(err, "28", "3D"):
		return problem.New(problem.Misconfigured, "The database refused the service's login, or does not exist.")
	case sqlState(err) == "42501":
		return problem.New(problem.Misconfigured, "The service lacks a permission in its database.")
	case errors.Is(err, ErrNoConnection):
		return retry("The service has no database connection: its pool is used up, or the database cannot be reached.")
	case isConflict(err):
		return retry("The transaction conflicted with another.")
	case !Refused(err), inClass(err, "53", "55"), sqlState(err) == readOnly:
		return retry("The database is unavailable.")
	}
	return problem.New(problem.Internal, "The request's transaction failed, and was rolled back.")
}

// Failures are the errors that a handler's statements have met, whatever it made of them.
type Failures struct {
	rolledBack atomic.Bool

	mu       sync.Mutex // guards the rest
	last     error
	conflict error
	rows     interface{ Err() error }
}

// Note takes in the result of a statement, and returns it.
func (f *Failures) Note(err error) error {
	if sqlState(err) == "" || sqlState(err) == inFailedTransaction {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.last = err; isConflict(err) {
		f.conflict = err
	}
	return err
}

// Watch takes in the result of a query whose rows have yet to be read.
func (f *Failures) Watch(rows interface{ Err() error }) {
	f.mu.Lock()
	earlier := f.rows
	f.rows = rows
	f.mu.Unlock()
	if earlier != nil {
		_ = f.Note(earlier.Err())
	}
}

// RefuseEnd answers a handler that tries to end the transaction. Writes that it
// has asked to roll back are never committed.
func (f *Failures) RefuseEnd(rollback bool) error {
	if rollback {
		f.rolledBack.Store(true)
	}
	return errRefusedEnd
}

// Conflict returns the serialization failure or deadlock that the handler met, if any.
func (f *Failures) Conflict() error {
	f.Watch(nil)
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.conflict
}

func (f *Failures) latest() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.last
}

// blamesRequest reports whether the latest error was bad data, a broken constraint or a RAISE.
func (f *Failures) blamesRequest() bool { return inClass(f.latest(), "22", "23", "P0") }
