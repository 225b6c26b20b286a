// Package idl defines the formats that users, propeller and flyteadmin exchange: the policy and its
// text form, the places that carry a policy, the record, and the report in a task's events.
//
// The protobuf messages are in the package flyteoomv1.
package idl
