package values

// chart says where one of Flyte's Helm charts keeps what we read and change.
type chart struct {
	// image and resources are propeller's.
	image, resources string
	adminImage       string
	// propellerFiles and adminFiles become configuration files. They are in the order in which Flyte merges them.
	propellerFiles, adminFiles []string
	// oomFile and limitsFile get a setting that no file has.
	oomFile, limitsFile string
	// templates make each project's objects.
	templates string
	// hidden name a ConfigMap or a Secret that can hold any setting.
	hidden []string
	// extraRules is empty if the chart's own role allows all that the plugin does.
	extraRules string
}

var core = chart{
	image: "flytepropeller.image", resources: "flytepropeller.resources", adminImage: "flyteadmin.image",
	propellerFiles: []string{
		"configmap.admin", "configmap.catalog", "flyteconnector.plugin_config", "configmap.copilot", "configmap.core",
		"databricks.plugin_config", "configmap.enabled_plugins", "configmap.k8s", "configmap.logger", "configmap.otel",
		"configmap.resource_manager", "sparkoperator.plugin_config", "configmap.task_logs",
	},
	adminFiles: []string{"cluster_resource_manager.config", "configmap.adminServer", "configmap.task_resource_defaults"},
	oomFile:    "configmap.core", limitsFile: "configmap.task_resource_defaults",
	templates: "cluster_resource_manager.templates",
}

var binary = chart{
	image: "deployment.image", resources: "deployment.resources", adminImage: "deployment.image",
	propellerFiles: []string{"enabled_plugins", "configuration.inline"},
	adminFiles:     []string{"configuration.inline"},
	oomFile:        "configuration.inline", limitsFile: "configuration.inline",
	templates: "clusterResourceTemplates.inline",
	hidden: []string{
		"configuration.externalConfigMap", "configuration.externalSecretRef", "configuration.inlineConfigMap",
		"configuration.inlineSecretRef",
	},
	extraRules: "rbac.extraRules",
}

// rules are those of deploy/rbac.yaml.
var rules = []any{
	map[string]any{"apiGroups": []any{""}, "resources": []any{"pods/resize"}, "verbs": []any{"patch"}},
	map[string]any{"apiGroups": []any{"metrics.k8s.io"}, "resources": []any{"pods"}, "verbs": []any{"list"}},
}

// chartCPUQuotas are flyte-core's own, by domain.
var chartCPUQuotas = map[string]string{"production": "5", "staging": "2", "development": "4"}
