package waste

// CPU is in core-hours. A nil number is not known.
type CPU struct {
	// Requested and Used are those of the Runs whose use is known.
	Runs      int      `json:"runs"`
	Requested *float64 `json:"requested"`
	Used      *float64 `json:"used"`
	// Saved is what learning has taken off the declared requests.
	Saved *float64 `json:"saved"`
}

func (c *CPU) include(run *Run) {
	coreHours := func(millicores int64, seconds float64) float64 { return float64(millicores) / 1000 * seconds / 3600 }
	for _, attempt := range run.Attempts {
		if attempt.CPULowered > 0 {
			addKnown(&c.Saved, coreHours(attempt.CPULowered, attempt.Seconds))
		}
	}
	if last := run.Last(); last.MeanCPU > 0 && last.CPURequest > 0 && last.Seconds > 0 {
		c.Runs++
		addKnown(&c.Requested, coreHours(last.CPURequest, last.Seconds))
		addKnown(&c.Used, coreHours(last.MeanCPU, last.Seconds))
	}
}
