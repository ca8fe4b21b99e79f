package kubernetes

import "github.com/dsync-go/dsync/internal/record"

// Store returns the records under the backend.
func (b *Backend) Store() record.Store { return b.leases }
