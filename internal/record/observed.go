package record

import (
	"context"
	"errors"
)

// observed is a store whose every answer is shown to a clock, and counts as progress.
type observed struct {
	Store
	clock *clock
	heard func() // may be nil
}

func (o observed) answered(version int64, err error) {
	o.clock.saw(version)
	if o.heard != nil && (err == nil || errors.Is(err, ErrStale)) {
		o.heard()
	}
}

func (o observed) Get(ctx context.Context, name string) (r Record, err error) {
	r, err = o.Store.Get(ctx, name)
	o.answered(r.Version, err)
	return r, err
}

// List is mostly background work, so its answer says nothing about the progress of a call.
func (o observed) List(ctx context.Context, s Selector) (records []Record, version int64, err error) {
	records, version, err = o.Store.List(ctx, s)
	o.clock.saw(version)
	return records, version, err
}

func (o observed) Put(ctx context.Context, r Record) (_ Record, err error) {
	r, err = o.Store.Put(ctx, r)
	o.answered(r.Version, err)
	return r, err
}

func (o observed) PutTerm(ctx context.Context, r Record) (_ Record, err error) {
	r, err = o.Store.PutTerm(ctx, r)
	o.answered(r.Version, err)
	return r, err
}

func (o observed) Delete(ctx context.Context, r Record) error {
	err := o.Store.Delete(ctx, r)
	o.answered(0, err)
	return err
}

func (o observed) Watch(ctx context.Context, s Selector, after int64, report func(Change)) error {
	return o.Store.Watch(ctx, s, after, func(c Change) {
		o.clock.saw(c.Version)
		report(c)
	})
}
