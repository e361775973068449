// Package policy runs limits against a back end. It finds the limits and keys
// of a subject, applies the tenant's plan, and charges the counters all or none.
//
// REST, RESP and the engine fill in an [Op], prepare it, and run it over the keys that it names.
// An Op that is used again allocates nothing for a check.
package policy

import (
	"errors"
	"fmt"
	"slices"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/clientaddr"
	"github.com/penstock-gateway/penstock/internal/rules/limit"
	"github.com/penstock-gateway/penstock/internal/service/alerts"
	"github.com/penstock-gateway/penstock/internal/service/catalog"
	"github.com/penstock-gateway/penstock/internal/service/usage"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// A Service holds what the operations of one server share.
type Service struct {
	catalog   *catalog.Catalog
	usage     *usage.Recorder
	alerts    *alerts.Relay
	zones     zones
	lines     lines
	newcomers newcomers
	doubts    newcomers // how much of each quota was doubted
}

// NewService returns a service that reads c, counts outcomes in u and tells r of alerts.
func NewService(c *catalog.Catalog, u *usage.Recorder, r *alerts.Relay) *Service {
	return &Service{alerts: r, catalog: c, usage: u}
}

// ErrLate is the error of a check whose caller has stopped waiting for it. It has charged nothing.
var ErrLate = errors.New("the check came after its deadline")

// Action is what an [Op] does.
type Action uint8

// The actions.
const (
	Check   Action = iota // takes Charge, sets Decision
	Adjust                // takes Charge
	Renew                 // takes Permit
	Release               // takes Permit
	Read                  // sets Usage
	Reset                 // takes Only
	Credit                // takes Credit, sets Credited
)

// A Request is the input of an [Op].
type Request struct {
	Action    Action
	Namespace string
	Subject   core.Subject
	Charge    core.Charge
	OwnID     bool  // the ID of a correction is never that of its check
	Deadline  int64 // on the back end's clock, after which a check is [ErrLate]; zero means none
	Permit    core.Token
	Only      []string // names of limits; none means all that are the subject's own
	Credit    core.Credit
}

// An Op is one request against the limits of a subject. It meets [backend.Op],
// and is for one goroutine at a time.
type Op struct {
	Request

	// The slices in Decision are the op's own buffers, good until it is prepared again.
	Decision core.Decision
	Usage    core.Usage
	Credited core.Credited

	service *Service
	view    *catalog.View
	policy  *catalog.Policy // nil for inline limits
	tenant  *core.Tenant    // nil if the catalog does not know it
	meters  []meter
	limits  []*limit.Meter // those of meters
	keys    [][]byte
	keyBuf  []byte
	scratch []core.Limit
	idKey   []byte // nil without a charge ID
	idSlot  slot
	series  series
	bill    bill

	also      []Op            // for the policies of Charge.Also
	parts     []core.Decision // if there are any: the op's own decision, then theirs
	questions []*limit.Question

	question limit.Question
	mark     bool       // the charge ID is to be stored,
	permit   core.Token // with this
	time     limit.Time
	tailored bool // see [core.Decision]
	recorded bool
}

// Prepare checks the op's request and works out its keys, from the catalog as
// it is now. It does not call the back end.
func (s *Service) Prepare(op *Op) error {
	if err := op.prepare(s, s.catalog.View()); err != nil {
		return err
	}
	return op.prepareAlso()
}

// prepare does that for the op's own policy.
func (op *Op) prepare(s *Service, view *catalog.View) error {
	op.cutSerial()
	if len(op.series.Series) > core.MaxChargeIDSize {
		return tooLong("id", core.MaxChargeIDSize)
	}
	if err := op.validate(); err != nil {
		return err
	}
	// Every protocol must find the counter that a gateway or middleware charges.
	op.Subject.Address = clientaddr.Of(op.Subject.Address)
	op.service, op.view, op.policy, op.tenant, op.recorded = s, view, nil, nil, false
	if err := op.findLimits(); err != nil {
		return err
	}
	if op.Subject.Address == "" && op.needsAddress() {
		return invalid("address", "is required, because a limit of this policy is per address")
	}
	if op.Subject.Tenant != "" {
		op.tenant = op.view.Tenant(op.Subject.Tenant)
	}
	op.deriveKeys()
	if op.Action == Credit {
		return op.prepareCredit()
	}
	return op.prepareBill()
}

// needsAddress reports whether the op is about the counter of an address. Without
// one, all the requests that forgot it would share an allowance.
func (op *Op) needsAddress() bool {
	for _, m := range op.limits {
		if m.Per == core.PerAddress && (op.Action == Check || op.Action == Adjust || slices.Contains(op.Only, m.Name)) {
			return true
		}
	}
	return false
}

// Keys returns the keys that a prepared op may touch.
func (op *Op) Keys() [][]byte { return op.keys }

// Run implements [backend.Op].
func (op *Op) Run(tx backend.Tx) error {
	if err := op.begin(tx); err != nil {
		return err
	}
	switch op.Action {
	case Check:
		return op.check(tx)
	case Adjust:
		return op.adjust(tx)
	case Renew, Release:
		return op.movePermit(tx)
	case Reset:
		return op.reset(tx)
	case Credit:
		return op.credit(tx)
	}
	if err := op.read(); err != nil {
		return err
	}
	return op.readBill(tx)
}

// begin loads the counters of every policy, unless it is too late.
func (op *Op) begin(tx backend.Tx) error {
	op.time = limit.Time{Now: tx.Now(), Wall: tx.Wall()}
	if op.Deadline != 0 && op.time.Now > op.Deadline {
		op.recorded = true // it has no outcome to count
		return ErrLate
	}
	for i := range op.policies() {
		if err := op.part(i).load(tx, op.time); err != nil {
			return err
		}
	}
	return nil
}

// load brings the counters of the op's own policy up to t.
func (op *Op) load(tx backend.Tx, t limit.Time) error {
	op.time, op.mark, op.permit = t, false, 0
	op.bill.key = nil
	op.applyTerms()
	for i := range op.meters {
		if err := op.loadMeter(tx, &op.meters[i]); err != nil {
			return err
		}
	}
	return nil
}

// Record counts the outcome of a check that has run, once however often it is called.
func (op *Op) Record() {
	if op.Action != Check || op.recorded {
		return
	}
	op.recorded = true
	for i := range op.policies() {
		if s, d := &op.part(i).Subject, op.decisionOf(i); !limit.Bystander(d) {
			e := usage.Event{
				Wall: op.time.Wall, Namespace: op.Namespace, Policy: s.Policy, Tenant: s.Tenant, Caller: s.Caller, Address: s.Address,
				Limit: limit.Refuser(d.Limits), Outcome: d.Outcome, Known: op.part(i).tenant != nil || op.part(i).Charge.Verified,
			}
			if e.Limit != "" {
				refuser := slices.IndexFunc(d.Limits, func(l core.Status) bool { return l.Name == e.Limit })
				if l := &d.Limits[refuser]; l.Algorithm != core.Concurrency {
					e.Cost = limit.Amount(&op.part(i).Charge, l.Unit)
				}
			}
			op.service.usage.Record(&e)
		}
	}
}

func (r *Request) validate() error {
	switch s := &r.Subject; {
	case len(s.Policy) > core.MaxIdentitySize:
		return tooLong("policy", core.MaxIdentitySize)
	case len(s.Tenant) > core.MaxIdentitySize:
		return tooLong("tenant", core.MaxIdentitySize)
	case len(s.Caller) > core.MaxIdentitySize:
		return tooLong("caller", core.MaxIdentitySize)
	case len(s.Address) > core.MaxIdentitySize:
		return tooLong("address", core.MaxIdentitySize)
	case len(r.Charge.ID) > core.MaxChargeIDSize:
		return tooLong("id", core.MaxChargeIDSize)
	}
	if r.Charge.Doubted && r.Action != Adjust {
		return invalid("doubted", "applies only to a correction")
	}
	if undo := r.Charge.Undo; undo != 0 && (r.Action != Adjust || undo < 0 || undo > core.MaxCount) {
		return invalid("undo", "must be the time of a check, and applies only to a correction")
	}
	if r.Charge.Wait != 0 || r.Charge.Pause != 0 {
		if err := r.validateTimes(); err != nil {
			return err
		}
	}
	return limit.ValidateAmounts(&r.Charge, r.Action == Adjust)
}

// findLimits sets up one meter for each limit of the subject.
func (op *Op) findLimits() (err error) {
	limits := op.Subject.Limits
	if len(limits) == 0 {
		if op.policy = op.view.Policy(op.Subject.Policy); op.policy == nil {
			return fmt.Errorf("%w %q", core.ErrUnknownPolicy, op.Subject.Policy)
		}
		limits = op.policy.Limits
	} else if err := op.service.zones.validate(limits, &op.scratch); err != nil {
		return err
	}

	if cap(op.meters) < len(limits) {
		op.meters = make([]meter, len(limits))
	}
	op.meters, op.limits = op.meters[:0], op.limits[:0]
	for i := range limits {
		if op.spares(&limits[i]) {
			continue
		}
		op.meters = op.meters[:len(op.meters)+1]
		m := &op.meters[len(op.meters)-1]
		m.Limit, op.limits = &limits[i], append(op.limits, &m.Meter)
		if op.policy != nil {
			m.calendar.Zone = op.policy.Zones[i]
		} else if m.calendar.Zone, err = op.service.zones.load(m.TimeZone); err != nil {
			return err
		}
	}
	return nil
}

func invalid(field, reason string) error { return &core.InvalidError{Field: field, Reason: reason} }

func tooLong(field string, most int) error {
	return invalid(field, fmt.Sprintf("must be at most %d bytes", most))
}
