package grpcpenstock

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/protoadapt"
)

const contentType = "application/grpc+proto"

// newRequest returns a call as the middleware sees it, without a body.
func newRequest(ctx context.Context, method string) *http.Request {
	md, _ := metadata.FromIncomingContext(ctx)
	r := &http.Request{
		Method: http.MethodPost, URL: &url.URL{Path: method}, Pattern: method, Proto: "HTTP/2.0", ProtoMajor: 2,
		Header: make(http.Header, len(md)), Host: strings.Join(md[":authority"], ""), Body: http.NoBody,
	}
	delete(md, ":authority")
	for name, values := range md {
		r.Header[http.CanonicalHeaderKey(name)] = values
	}
	for _, line := range md["grpcgateway-cookie"] { // as grpc-gateway passes on a browser's session
		r.Header.Add("Cookie", line)
	}
	r.Header.Set("Content-Type", contentType)
	if p, ok := peer.FromContext(ctx); ok && p.Addr != nil {
		r.RemoteAddr = p.Addr.String()
		if info, ok := p.AuthInfo.(credentials.TLSInfo); ok {
			r.TLS = &info.State
		}
	}
	return r.WithContext(ctx)
}

func setBody(r *http.Request, message any) {
	r.Body, r.ContentLength = io.NopCloser(&messageReader{message: message}), -1
}

// A messageReader encodes its message only if it is read.
type messageReader struct {
	message any
	encoded *bytes.Reader
}

func (m *messageReader) Read(p []byte) (int, error) {
	if m.encoded == nil {
		message, err := asProto(m.message)
		if err != nil {
			return 0, err
		}
		data, err := proto.MarshalOptions{Deterministic: true}.Marshal(message) // or a map would differ on a retry
		if err != nil {
			return 0, err
		}
		m.encoded = bytes.NewReader(data)
	}
	return m.encoded.Read(p)
}

func asProto(message any) (proto.Message, error) {
	switch m := message.(type) {
	case proto.Message:
		return m, nil
	case protoadapt.MessageV1:
		return protoadapt.MessageV2Of(m), nil
	}
	return nil, fmt.Errorf("%T is not a protocol buffer", message)
}

// hideClientDeadline makes the client's deadline look like its leaving, which a
// claim outlives. A deadline that an interceptor has set stays.
func hideClientDeadline(ctx context.Context) context.Context {
	stream, known := grpc.ServerTransportStreamFromContext(ctx).(interface{ Context() context.Context })
	if deadline, ok := ctx.Deadline(); ok && known {
		if clients, _ := stream.Context().Deadline(); clients.Equal(deadline) {
			return withoutDeadline{ctx}
		}
	}
	return ctx
}

type withoutDeadline struct{ context.Context }

func (withoutDeadline) Deadline() (time.Time, bool) { return time.Time{}, false }
