package sim

import (
	"math"
	"slices"
	"time"

	"madfs/verbs/mad"
)

const maxServices = 4096

var (
	srID    = mad.ServiceRecord.MustField("ServiceID")
	srGID   = mad.ServiceRecord.MustField("ServiceGID")
	srPKey  = mad.ServiceRecord.MustField("ServiceP_Key")
	srLease = mad.ServiceRecord.MustField("ServiceLease")
	srKey   = mad.ServiceRecord.MustField("ServiceKey")
)

// service is a registered ServiceRecord. Its ID, GID and P_Key identify it.
type service struct {
	record  []byte
	expires time.Time // zero for never
}

func (s *service) recordFor(q *query) []byte { return append(q.blank()[:0], s.record...) }

func (a *administrator) serviceRecords(q *query) {
	now := time.Now()
	a.services = slices.DeleteFunc(a.services, func(s *service) bool { return !s.expires.IsZero() && !now.Before(s.expires) })
	if q.method == mad.MethodSet || q.method == mad.MethodDelete {
		q.status = a.changeService(q, now)
		return
	}
	for _, s := range a.services {
		q.consider(s.recordFor(q))
	}
}

func (a *administrator) changeService(q *query, now time.Time) mad.Status {
	if !q.gives(srID, srGID) {
		return mad.StatusSAInsufficientComponents
	}
	if !q.gives(srPKey) {
		srPKey.Set(q.wanted, uint64(mad.DefaultPKey))
	}
	if !q.gives(srLease) {
		srLease.Set(q.wanted, math.MaxUint32)
	}
	s := &service{record: slices.Clone(q.wanted[:q.attr.Size])}
	if lease := srLease.Get(s.record); lease != math.MaxUint32 {
		s.expires = now.Add(time.Duration(lease) * time.Second)
	}
	at := slices.IndexFunc(a.services, func(old *service) bool {
		return srID.Equal(old.record, s.record) && srGID.Equal(old.record, s.record) && srPKey.Equal(old.record, s.record)
	})
	switch {
	case at < 0 && q.method == mad.MethodDelete:
		return mad.StatusSANoRecords
	case at < 0 && len(a.services) == maxServices:
		return mad.StatusSANoResources
	case at < 0:
		a.services = append(a.services, s)
	case !srKey.Equal(a.services[at].record, s.record):
		return mad.StatusSAInvalidRequest
	case q.method == mad.MethodSet:
		a.services[at] = s
	default:
		s = a.services[at]
		a.services = slices.Delete(a.services, at, at+1)
	}
	q.mask = 0
	q.consider(s.recordFor(q))
	return 0
}
