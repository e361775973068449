package resp

import (
	"bytes"
	"time"

	"github.com/penstock-gateway/penstock/internal/resp/command"
)

// notRun promises that neither this command nor any later one of the connection
// has had an effect. The clients match its first two words.
const notRun = "-UNAVAILABLE NOTRUN the node is stopping\r\n"

// refuseRest answers what a client still sends to a node that is stopping, until
// it falls quiet. Were the connection just closed, the client could not know that
// a charge in flight is safe to take to another node.
func (c *conn) refuseRest() {
	if c.refuse(c.skipped) != nil {
		return
	}
	for end := time.Now().Add(lingerLimit); time.Now().Before(end); {
		batch, err := c.in.next(true)
		if err != nil {
			return
		}
		if len(batch) > 0 {
			err = c.refuse(len(batch))
		} else {
			c.in.compact(false)
			c.deadline = time.Now().Add(lingerQuiet)
			if err = c.socket.SetReadDeadline(c.deadline); err == nil {
				err = c.read()
			}
		}
		if err != nil {
			return
		}
	}
}

func (c *conn) refuse(commands int) error {
	return c.out.send(bytes.Repeat([]byte(notRun), commands), command.MaxReplySize, true)
}
