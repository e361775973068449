package ops

import (
	"context"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/stats"
	"github.com/penstock-gateway/penstock/internal/rules/replay"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

const (
	maxAbout = 1 << 20 // as much as net/http lets a request's head have

	// maxCandidates is how many records one search tries, since others search too.
	maxCandidates = 16
)

// askOnRetry gives a request the turn to ask about the outcome of r.
func askOnRetry(tx backend.Tx, key []byte, r *replay.Record) (core.Claim, error) {
	claim := core.Claim{State: core.Unknown, Question: questionOf(key, r)}
	if err := storeRecord(tx, key, r); err != nil {
		return core.Claim{}, err
	}
	tx.Note(stats.ClaimUnknown)
	return claim, nil
}

func questionOf(key []byte, r *replay.Record) *core.Question {
	return &core.Question{Key: string(key), AttemptID: r.AttemptID, Attempt: int(r.Attempt), About: string(r.About)}
}

// NextQuestion takes the turn to ask a resolver about one of its records, if
// any is due. It runs operations of its own.
func NextQuestion(ctx context.Context, space backend.Namespace, db int, resolver string) (question *core.Question, err error) {
	if err := checkSize("resolver", len(resolver), 1, maxLabel); err != nil {
		return nil, err
	}
	keys, err := space.DueQuestions(ctx, db, resolver, maxCandidates)
	if err != nil {
		return nil, err
	}
	for _, key := range keys {
		err := backend.Run(ctx, space, db, [][]byte{key}, backend.OpFunc(func(tx backend.Tx) error {
			question = nil
			old, _ := LoadRecord(tx, key) // what is no longer a record is not due
			r, due := replay.AskUnprompted(old, []byte(resolver), tx.Now())
			if !due {
				return nil
			}
			question = questionOf(key, &r)
			return storeRecord(tx, key, &r)
		}))
		if err != nil {
			return nil, err
		}
		if question != nil {
			break
		}
	}
	return question, nil
}

// Postpone ends the turn to ask about an attempt, whose outcome stays unknown.
func Postpone(tx backend.Tx, key []byte, attempt core.Token) error {
	return revise(tx, key, core.ErrNothingToSettle, func(r replay.Record) (replay.Record, bool) {
		return replay.Postpone(r, attempt, tx.Now())
	})
}
