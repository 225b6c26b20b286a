package replay

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// ParseWorkflow is ParseTrace with the columns that only a cluster needs.
func ParseWorkflow(content []byte) ([]Run, error) {
	runs, rows, err := parseTrace(content)
	if err != nil {
		return nil, err
	}
	for i, row := range rows {
		if err := runs[i].readPlace(row.cells, len(runs)); err != nil {
			return nil, fmt.Errorf("line %d: %w", row.line, err)
		}
	}
	if i := inCycle(runs); i >= 0 {
		return nil, fmt.Errorf("line %d: row %d waits for itself through the column after; break that cycle",
			rows[i].line, i+1)
	}
	return runs, nil
}

func (r *Run) readPlace(cells []string, count int) (err error) {
	for i, cores := range []*float64{&r.CPUs, &r.CPUUsed} {
		// No task has a thousand cores, so a comma marks decimals.
		text := cmp.Or(cells[cpusColumn+i], "0")
		*cores, err = strconv.ParseFloat(strings.Replace(text, ",", ".", 1), 64)
		if err != nil || !(*cores >= 0) || math.IsInf(*cores, 0) {
			return fmt.Errorf("%s is %.40q, and must be a number of cores such as 2 or 0.5", columns[cpusColumn+i], text)
		}
	}
	for text := range strings.FieldsFuncSeq(cells[afterColumn], unicode.IsSpace) {
		// A spreadsheet or pandas saves a lone 3 as 3.0.
		position, err := strconv.Atoi(strings.TrimSuffix(text, ".0"))
		if err != nil || position < 1 || position > count {
			return fmt.Errorf("after has %.40q, and must list rows from 1 to %d with spaces between them; the header is not "+
				"counted", text, count)
		}
		r.After = append(r.After, position-1)
	}
	return nil
}

// graph says which runs can start.
type graph struct {
	blockers []int
	children [][]int
}

func graphOf(runs []Run) (g graph, ready []int) {
	g = graph{make([]int, len(runs)), make([][]int, len(runs))}
	for i, run := range runs {
		g.blockers[i] = len(run.After)
		for _, parent := range run.After {
			g.children[parent] = append(g.children[parent], i)
		}
		if len(run.After) == 0 {
			ready = append(ready, i)
		}
	}
	return g, ready
}

// arrival is the runs that are submitted at one time, in milliseconds from the start.
type arrival struct {
	at   float64
	runs []int
}

// arrivalsOf says when the runs that wait for no other are submitted. In a workflow that is at once. A trace in which
// no run waits for another keeps its own clock.
func arrivalsOf(runs []Run, ready []int) (arrivals []arrival) {
	if len(ready) < len(runs) {
		return []arrival{{runs: ready}}
	}
	slices.SortStableFunc(ready, func(a, b int) int { return cmp.Compare(runs[a].SubmitMs, runs[b].SubmitMs) })
	for _, run := range ready {
		at := float64(runs[run].SubmitMs - runs[ready[0]].SubmitMs)
		if len(arrivals) == 0 || arrivals[len(arrivals)-1].at < at {
			arrivals = append(arrivals, arrival{at: at})
		}
		last := &arrivals[len(arrivals)-1]
		last.runs = append(last.runs, run)
	}
	return arrivals
}

// finish returns the runs that waited only for this one.
func (g graph) finish(run int) (ready []int) {
	for _, child := range g.children[run] {
		g.blockers[child]--
		if g.blockers[child] == 0 {
			ready = append(ready, child)
		}
	}
	return ready
}

// inCycle returns a run that waits for itself, or -1.
func inCycle(runs []Run) int {
	g, ready := graphOf(runs)
	for i := 0; i < len(ready); i++ {
		ready = append(ready, g.finish(ready[i])...)
	}
	run := slices.IndexFunc(g.blockers, func(count int) bool { return count > 0 })
	// That one may only wait behind the cycle.
	for seen := map[int]bool{}; run >= 0 && !seen[run]; {
		seen[run] = true
		after := runs[run].After
		run = after[slices.IndexFunc(after, func(parent int) bool { return g.blockers[parent] > 0 })]
	}
	return run
}
