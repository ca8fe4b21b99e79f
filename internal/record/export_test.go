package record

// Residue counts the records of a namespace's keys and cells.
func Residue(records []Record, namespace string) (n int) {
	l := newLayout(namespace)
	for _, r := range records {
		key, _ := decode[keyData](r)
		cell, _ := decode[cellData](r)
		if r.Name == l.key(string(key.Key)) || r.Name == l.cell(string(cell.Name)) {
			n++
		}
	}
	return n
}
