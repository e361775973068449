package grpcpenstock

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/protoadapt"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/penstock-gateway/penstock/internal/httpx/problem"
)

// A response is the middleware's answer: the handler's result, a stored one or a problem.
type response struct {
	header http.Header
	status int
	body   bytes.Buffer
}

func (w *response) Header() http.Header         { return w.header }
func (w *response) WriteHeader(status int)      { w.status = cmp.Or(w.status, status) }
func (w *response) Write(p []byte) (int, error) { return w.body.Write(p) }

// conclude sends the metadata, and returns the result of the call. The handler's
// own is nil if it has not run.
func (w *response) conclude(ctx context.Context, own *result) (any, error) {
	res, replayed := own, w.header["Idempotent-Replayed"] != nil
	switch {
	case w.header.Get("Content-Type") != contentType:
		res = &result{err: w.refusal()}
	case replayed || own == nil:
		res = decodeResult(w.body.Bytes())
		resendMetadata(ctx, w.header)
	}
	// A client's retry policy applies only to an error that no header has preceded.
	if md := ownMetadata(w.header); len(md) > 0 && (res.err != nil || grpc.SetHeader(ctx, md) != nil) {
		_ = grpc.SetTrailer(ctx, md) // a client that has left needs none
	}
	return res.message, res.err
}

// codeOf gives the status of each of the middleware's problems a code. The rest are INTERNAL.
var codeOf = map[int]codes.Code{
	http.StatusBadRequest:            codes.InvalidArgument,
	http.StatusUnauthorized:          codes.Unauthenticated,
	http.StatusPaymentRequired:       codes.ResourceExhausted,
	http.StatusForbidden:             codes.PermissionDenied,
	http.StatusConflict:              codes.FailedPrecondition,
	http.StatusGone:                  codes.FailedPrecondition,
	http.StatusRequestEntityTooLarge: codes.InvalidArgument,
	http.StatusUnprocessableEntity:   codes.InvalidArgument,
	http.StatusTooManyRequests:       codes.ResourceExhausted,
	http.StatusServiceUnavailable:    codes.Unavailable,
}

// refusal turns a problem, or what OnRefused wrote, into a status.
func (w *response) refusal() error {
	code := cmp.Or(codeOf[w.status], codes.Internal)
	var details []protoadapt.MessageV1
	if seconds, err := strconv.Atoi(w.header.Get("Retry-After")); err == nil {
		details = append(details, &errdetails.RetryInfo{RetryDelay: durationpb.New(time.Duration(seconds) * time.Second)})
		if w.status == http.StatusConflict {
			code = codes.Aborted
		}
	}
	message := http.StatusText(w.status)
	if p := new(problem.Problem); json.Unmarshal(w.body.Bytes(), p) == nil && p.Type != "" {
		name := string(p.Type)[strings.LastIndex(string(p.Type), ":")+1:]
		info := &errdetails.ErrorInfo{Domain: "penstock", Reason: strings.ToUpper(strings.ReplaceAll(name, "-", "_"))}
		if p.Limit != "" {
			info.Metadata = map[string]string{"limit": p.Limit}
		}
		message, details = p.Error(), append(details, info)
	}
	st, err := status.New(code, message).WithDetails(details...)
	if err != nil {
		return status.Error(code, message)
	}
	return st.Err()
}
