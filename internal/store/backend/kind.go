package backend

// Kind says how to read a value. The numbers are part of the on-disk format.
type Kind uint8

// The kinds of value.
const (
	None      Kind = 0
	String    Kind = 1 // the bytes themselves
	Cached    Kind = 2 // a string with freshness and tags, which may be evicted
	Versioned Kind = 3 // a string with a version
	Counter   Kind = 4 // the state of a limit
	Record    Kind = 5 // an idempotency record
	Lease     Kind = 6
	Semaphore Kind = 7
	Once      Kind = 8

	// Collections exist only in the embedded back end and have no Data.
	Hash      Kind = 16
	List      Kind = 17
	Set       Kind = 18
	SortedSet Kind = 19
	Stream    Kind = 20
)

// IsCollection reports whether values of this kind change in place.
func (k Kind) IsCollection() bool { return k >= Hash }

var kindNames = [...]string{
	None: "none", String: "string", Cached: "string", Versioned: "string",
	Counter: "limit", Record: "idempotency", Lease: "lease", Semaphore: "semaphore", Once: "once",
	Hash: "hash", List: "list", Set: "set", SortedSet: "zset", Stream: "stream",
}

// String returns the kind as TYPE names it, or "" if there is no such kind.
func (k Kind) String() string {
	if int(k) >= len(kindNames) {
		return ""
	}
	return kindNames[k]
}
