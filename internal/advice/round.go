package advice

import "github.com/flyte-oom/flyte-oom/idl"

// roundUp gives the next size that a person would write, such as 384Mi, 1536Mi or 12Gi.
func roundUp(bytes int64) int64 {
	step := 4096 * idl.Mi
	for _, band := range []struct{ upToMi, stepMi int64 }{
		{upToMi: 256, stepMi: 64}, {upToMi: 512, stepMi: 128}, {upToMi: 1024, stepMi: 256}, {upToMi: 4096, stepMi: 512},
		{upToMi: 32 * 1024, stepMi: 1024},
	} {
		if bytes <= band.upToMi*idl.Mi {
			step = band.stepMi * idl.Mi
			break
		}
	}
	return max((bytes+step-1)/step*step, bytes)
}
