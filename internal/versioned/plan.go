package versioned

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

var validName = regexp.MustCompile(`^[\pL\pN_]{1,63}$`)

// A plan is the statements of an update.
type plan struct {
	query  string // takes the key; gives the fields, then the version
	update string // takes the fields, the key and the version
	fields []any
}

func (t Table[K]) plan(columns map[string]any) (p plan, err error) {
	if len(columns) == 0 {
		return p, errors.New("an update needs a column")
	}
	quote := func(name string) string {
		if !validName.MatchString(name) {
			err = fmt.Errorf("the name %.70q must be 1 to 63 letters, digits and _", name)
		}
		if t.Postgres {
			return `"` + name + `"`
		}
		return "`" + name + "`" // SQLite takes an unknown name in double quotes for a string
	}
	argument := func(n int) string {
		if t.Postgres {
			return fmt.Sprint("$", n)
		}
		return "?"
	}

	parts := strings.SplitN(t.Name, ".", 2)
	for i := range parts {
		parts[i] = quote(parts[i])
	}
	table, key, version := strings.Join(parts, "."), quote(t.Key), quote(t.Version)
	var selected, assigned string
	for i, name := range slices.Sorted(maps.Keys(columns)) {
		if strings.EqualFold(name, t.Version) {
			return p, fmt.Errorf("leave the version, %.70q, out of the columns", name)
		}
		selected += quote(name) + ", "
		assigned += quote(name) + " = " + argument(i+1) + ", "
		p.fields = append(p.fields, columns[name])
	}
	p.fields = slices.Clip(p.fields)
	p.query = fmt.Sprintf("SELECT %s%s FROM %s WHERE %s = %s LIMIT 2", selected, version, table, key, argument(1))
	p.update = fmt.Sprintf("UPDATE %s SET %s%s = %[3]s + 1 WHERE %s = %s AND %[3]s = %[6]s",
		table, assigned, version, key, argument(len(columns)+1), argument(len(columns)+2))
	return p, err
}
