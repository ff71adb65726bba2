package points

import (
	"cmp"
	"strings"
)

// owners returns List.Owners.
func (r *rowReader) owners() map[string]int {
	owners := map[string]int{}
	for _, r.line = range r.table.Lines {
		if name := r.cell(ColumnInput); owners[name] == 0 && !r.isRemark() {
			owners[strings.Clone(name)] = r.line.Number
		}
	}
	if len(owners) == 0 || len(owners) == 1 && owners[""] > 0 {
		return nil
	}
	return owners
}

// isMixed reports a list that has both registers and nodes, so that its user hears of the column input once, and not
// of every address that is another input's.
func (r *rowReader) isMixed() bool {
	var register, node int
	for _, r.line = range r.table.Lines {
		switch address := r.cell(ColumnAddress); {
		case address == "" || r.isRemark() || !r.polled() && r.cell(ColumnPoint) != "":
		case strings.Contains(address, "="):
			node = cmp.Or(node, r.line.Number)
		case strings.Contains(address, ":") || strings.Trim(address, "0123456789x") == "":
			register = cmp.Or(register, r.line.Number)
		}
	}
	if register > 0 && node > 0 {
		r.found.Addf(max(register, node), ColumnAddress, "row %d has a Modbus address and row %d an OPC UA node; "+
			"add a column input with the name of each row's input, and leave it empty for routes", register, node)
	}
	return register > 0 && node > 0
}
