package main

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/penstock-gateway/penstock/internal/httpx/format"
)

const (
	answerSize    = 1000
	recordTenants = 1000
	recordPath    = "/pay"
)

// Records are numbered, and are what the proxy stores for an empty POST to recordPath.
// Their keys have the length of a UUID and come in no order.
func recordKey(n int64) string {
	return format.IdempotencyKey(fmt.Sprint("tenant", n%recordTenants), "", fmt.Sprintf("%08x-0000-4000-8000-%012d", n*40503467%4294967291, n))
}

// replayScript makes wrk retry random records, from one number up to another.
func replayScript(from, to int64) string {
	return fmt.Sprintf(`math.randomseed(%d)
function request()
  local n = math.random(%d, %d)
  local key = string.format("%%08x-0000-4000-8000-%%012d", n * 40503467 %% 4294967291, n)
  return "POST %s HTTP/1.1\r\nHost: shop\r\nContent-Length: 0\r\nX-Tenant: tenant" .. n %% %d .. "\r\nIdempotency-Key: " .. key .. "\r\n\r\n"
end`, rand.Int32(), from, to-1, recordPath, recordTenants)
}

// A dialect is the commands with which a server claims a key and completes it.
type dialect struct {
	begin    func(key string) []string
	complete func(key, token, answer string) []string
}

var recordFingerprint = format.Fingerprint(http.MethodPost, recordPath, "", nil)

var ourDialect = dialect{
	begin: func(key string) []string {
		return []string{"IDEM.BEGIN", key, recordFingerprint, "METHOD", http.MethodPost, "PATH", recordPath}
	},
	complete: func(key, token, answer string) []string { return []string{"IDEM.COMPLETE", key, token, answer} },
}

func (l *lab) luaDialect(server *process) dialect {
	begin, complete := l.expand(server, "begin.lua"), l.expand(server, "complete.lua")
	return dialect{
		begin: func(key string) []string {
			return []string{begin[0], begin[1], "1", key, recordFingerprint, owner, "86400000"}
		},
		complete: func(key, _, answer string) []string {
			return []string{complete[0], complete[1], "1", key, recordFingerprint, owner, answer}
		},
	}
}

// A writer stores new records over 50 connections, with a pipeline of 16. Unlike
// valkey-benchmark it passes tokens on, and no two of its answers compress each other.
type writer struct {
	dialect
	next atomic.Int64 // the number of the next record
}

const writerPipeline = 16

// write goes on while more allows the record that a pipeline would start with.
func (w *writer) write(addr string, more func(n int64) bool) error {
	var wg sync.WaitGroup
	errs := make([]error, 50)
	for i := range errs {
		wg.Go(func() { errs[i] = w.writeOn(addr, more) })
	}
	wg.Wait()
	return errors.Join(errs...)
}

// writeFor returns how many commands were answered in each second.
func (w *writer) writeFor(addr string, d time.Duration) (sample, error) {
	start, first := time.Now(), w.next.Load()
	err := w.write(addr, func(int64) bool { return time.Since(start) < d })
	return sample{value: 2 * float64(w.next.Load()-first) / time.Since(start).Seconds()}, err
}

func (w *writer) writeOn(addr string, more func(n int64) bool) error {
	c, err := dialRESP(addr)
	if err != nil {
		return err
	}
	defer c.Close()
	out := bufio.NewWriterSize(c, 64<<10)
	answer := format.Response{Status: http.StatusCreated}.Append(nil)
	answer = format.Response{Status: http.StatusCreated, Body: make([]byte, answerSize-len(answer))}.Append(nil)
	stored, err := format.ParseResponse(answer) // whose body is part of answer
	random := rand.NewPCG(rand.Uint64(), rand.Uint64())

	var keys, tokens [writerPipeline]string
	for err == nil && more(w.next.Load()) {
		first := w.next.Add(writerPipeline) - writerPipeline
		for i := range keys {
			keys[i] = recordKey(first + int64(i))
			writeCommand(out, w.begin(keys[i])...)
		}
		for i := 0; i < len(keys) && out.Flush() == nil && err == nil; i++ {
			tokens[i], err = c.receiveClaim()
		}
		for i, key := range keys {
			for rest := stored.Body; len(rest) >= 8; rest = rest[8:] {
				binary.LittleEndian.PutUint64(rest, random.Uint64())
			}
			// The load generator shares the processors with the server, so it copies no answer.
			writeCommand(out, w.complete(key, tokens[i], unsafe.String(&answer[0], len(answer)))...)
		}
		err = errors.Join(err, out.Flush())
		for i := 0; i < len(keys) && err == nil; i++ {
			var done string
			if done, err = c.receive(); err == nil && done != "1" {
				err = fmt.Errorf("completing %s gave %s", keys[i], done)
			}
		}
	}
	return err
}

// writeCommand leaves any error to the next Flush.
func writeCommand(out *bufio.Writer, words ...string) {
	head := func(kind byte, n int) {
		_, _ = out.Write(append(strconv.AppendInt(append(out.AvailableBuffer(), kind), int64(n), 10), '\r', '\n'))
	}
	head('*', len(words))
	for _, word := range words {
		head('$', len(word))
		_, _ = out.WriteString(word)
		_, _ = out.WriteString("\r\n")
	}
}

// receiveClaim returns the token of a claim that was acquired, if it has one.
func (c respConn) receiveClaim() (token string, err error) {
	head, err := c.replies.ReadString('\n')
	if err != nil || head[0] != '*' {
		return "", errors.Join(err, fmt.Errorf("the server answered %q", head))
	}
	parts := make([]string, 3)
	count, _ := strconv.Atoi(strings.TrimSpace(head[1:]))
	for i := 0; i < min(count, len(parts)) && err == nil; i++ {
		parts[i], err = c.receive()
	}
	if err == nil && parts[0] != "acquired" {
		err = fmt.Errorf("a new key is %s", parts[0])
	}
	return parts[1], err
}
