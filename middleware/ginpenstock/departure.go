package ginpenstock

import (
	"bufio"
	"net"
	"net/http"
	"reflect"

	"github.com/gin-gonic/gin"
)

// Gin sends a bare status only when all its middleware has returned, and has no other
// sign of that: the request's context also ends at a hang-up or a timeout.

// A departure stands between gin and the server's writer, and tells what passes.
type departure struct {
	http.ResponseWriter
	tell func(status int, body []byte)
}

// watchDeparture tells of what gin sends from now on. Should gin's context ever keep
// its writer elsewhere, it tells nothing, and a bare status is an unknown outcome.
func watchDeparture(c *gin.Context, tell func(status int, body []byte)) {
	field := reflect.ValueOf(c).Elem().FieldByName("writermem")
	if !field.IsValid() {
		return
	}
	own := reflect.NewAt(field.Type(), field.Addr().UnsafePointer())
	if w, ok := reflect.TypeAssert[gin.ResponseWriter](own); ok && w.Written() {
		tell(w.Status(), nil)
	} else if server := own.Elem().FieldByName("ResponseWriter"); server.CanSet() {
		server.Set(reflect.ValueOf(departure{server.Interface().(http.ResponseWriter), tell})) // until gin uses the context again
	}
}

func (d departure) WriteHeader(status int) {
	d.tell(status, nil)
	d.ResponseWriter.WriteHeader(status)
}

func (d departure) Write(p []byte) (int, error) {
	d.tell(0, p)
	return d.ResponseWriter.Write(p)
}

func (d departure) Flush() { _ = http.NewResponseController(d.ResponseWriter).Flush() }

func (d departure) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return http.NewResponseController(d.ResponseWriter).Hijack()
}

// Unwrap lets [http.ResponseController] reach deadlines and full duplex.
func (d departure) Unwrap() http.ResponseWriter { return d.ResponseWriter }
