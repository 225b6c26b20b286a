// Package version says which flyte-oom this is.
package version

// Number is the version of the command, the images, the Python package and the docs.
const Number = "0.4.0"
