package middleware

import "net/http"

// A ginState is what a recorder knows of gin's writer, which a handler can reach past it.
type ginState struct {
	ginWriter
	noted     bool // the handler has given a status
	forwarded int  // how many of the bytes that gin counts came through the recorder
}

// adaptToGin makes the recorder follow gin's rules, if the client's writer is gin's.
func (rec *recorder) adaptToGin() {
	if gin := ginWriterOf(rec.client); gin != nil {
		rec.gin = &ginState{ginWriter: gin}
		rec.header = rec.client.Header() // which gin may send at any time
	}
}

// catchUpWithGin takes in what a handler that has returned told gin directly.
func (rec *recorder) catchUpWithGin() {
	if g := rec.gin; g != nil && (g.noted || g.Written() || g.Status() != http.StatusOK) {
		rec.commit(g.Status())
		rec.streaming = rec.streaming || g.Written()
	}
}

func (g *ginState) size() int { return max(g.Size(), 0) }

func (g *ginState) countFrom(size int) { g.forwarded += g.size() - size }

// bypassed reports whether some of the body went to gin directly.
func (g *ginState) bypassed() bool { return g != nil && g.size() > g.forwarded }
