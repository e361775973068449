package grpcpenstock

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	spb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/middleware"
)

// A result is what a handler returned. It is stored as an HTTP answer whose body
// is a google.rpc.Status. That of a success has the message as its one detail.
type result struct {
	message any
	err     error
}

// httpStatus gives each code the status by which the middleware judges it. The rest are 500.
var httpStatus = map[codes.Code]int{
	codes.OK:                 http.StatusOK,
	codes.InvalidArgument:    http.StatusBadRequest,
	codes.FailedPrecondition: http.StatusBadRequest,
	codes.OutOfRange:         http.StatusBadRequest,
	codes.Unauthenticated:    http.StatusUnauthorized,
	codes.PermissionDenied:   http.StatusForbidden,
	codes.NotFound:           http.StatusNotFound,
	codes.Canceled:           http.StatusRequestTimeout,
	codes.AlreadyExists:      http.StatusConflict,
	codes.Aborted:            http.StatusConflict,
	codes.ResourceExhausted:  http.StatusTooManyRequests,
	codes.Unimplemented:      http.StatusNotImplemented,
	codes.Unavailable:        http.StatusServiceUnavailable,
	codes.DeadlineExceeded:   http.StatusGatewayTimeout,
}

// status returns what the server makes of the error.
func (res *result) status() *status.Status {
	if st, ok := status.FromError(res.err); ok {
		return st
	}
	return status.FromContextError(res.err)
}

func (res *result) writeStatus(w http.ResponseWriter) {
	st := res.status()
	w.Header().Set("Content-Type", contentType)
	if slices.ContainsFunc(st.Details(), func(detail any) bool { _, ok := detail.(*errdetails.RetryInfo); return ok }) {
		w.Header().Set("Retry-After", "1") // only its presence counts
	}
	w.WriteHeader(cmp.Or(httpStatus[st.Code()], http.StatusInternalServerError))
}

// write writes the whole result. One that cannot be stored holds the key.
func (res *result) write(ctx context.Context, w http.ResponseWriter) {
	body, err := res.encode()
	if err != nil {
		middleware.OutcomeUnknown(ctx)
		problem.New(problem.Internal, "The result cannot be stored: "+err.Error()+".").Write(w)
		return
	}
	res.writeStatus(w)
	_, _ = w.Write(body) // the middleware reports its own failures
}

func (res *result) encode() ([]byte, error) {
	if res.err != nil {
		st := res.status().Proto()
		st.Message = strings.ToValidUTF8(st.GetMessage(), "\uFFFD") // as the server sends it
		return proto.Marshal(st)
	}
	var detail anypb.Any
	if res.message != nil {
		message, err := asProto(res.message)
		if err == nil {
			err = detail.MarshalFrom(message)
		}
		if err != nil {
			return nil, err
		}
	}
	return proto.Marshal(&spb.Status{Details: []*anypb.Any{&detail}})
}

func decodeResult(body []byte) *result {
	var st spb.Status
	if err := proto.Unmarshal(body, &st); err != nil || st.GetCode() == 0 && len(st.GetDetails()) != 1 {
		return &result{err: status.Error(codes.Internal, "The stored result cannot be read. The call will not run again.")}
	}
	if st.GetCode() != 0 {
		return &result{err: status.ErrorProto(&st)}
	}
	message, err := st.GetDetails()[0].UnmarshalNew()
	if err != nil { // its type is not registered, but unknown fields are sent as they are
		message = new(emptypb.Empty)
		message.ProtoReflect().SetUnknown(st.GetDetails()[0].GetValue())
	}
	return &result{message: message}
}
