package settings

// A test sees that the reference has each key in this file.
var (
	settingKeys    = []string{"mode", "default", "max-memory", "max-disk", "allow-user-policy", "unschedulable-timeout"}
	sectionKeys    = append([]string{"overrides", "history-ttl", "prometheus"}, settingKeys...)
	overrideKeys   = append([]string{"project", "domain", "task"}, settingKeys...)
	prometheusKeys = []string{"address", "query", "interval", "shortest-run", "http"}
)
