// Package nilcheck finds a nil pointer that a caller has passed as an interface.
package nilcheck

import "reflect"

// Is reports whether v is nil or holds a nil pointer.
func Is(v any) bool {
	value := reflect.ValueOf(v)
	return !value.IsValid() || value.Kind() == reflect.Pointer && value.IsNil()
}
