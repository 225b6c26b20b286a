// Package propeller adds OOM retry to flytepropeller. Importing it registers the plugin oom-pod and
// the configuration section plugins.oom. Its plugins take over the task types of the enabled ones that they wrap:
//
//	import _ "github.com/flyte-oom/flyte-oom/propeller"
//
// Wrap and WrapJob add the same behaviour to other Kubernetes plugins.
package propeller
