// Package propeller adds OOM retry to flytepropeller. Importing it registers the plugin oom-pod and
// the configuration section plugins.oom:
//
//	import _ "github.com/flyte-oom/flyte-oom/propeller"
//
// Wrap and WrapJob add the same behaviour to other Kubernetes plugins.
package propeller
