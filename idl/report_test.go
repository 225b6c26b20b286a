package idl_test

import (
	"encoding/json"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/flyte-oom/flyte-oom/idl"
)

func TestReportSurvivesAnEvent(t *testing.T) {
	const text = `{"mode":"enforce","declaredRequest":"1Gi","declaredLimit":"2Gi","meanRequest":"3Mi","stoppedBy":"policy",
		"oomCount":2,"memory":"2Gi","origin":"learnt","learntFromRuns":4,"instanceClass":"DEFAULT",
		"ceiling":"8Gi","ceilingSource":"policy","cpuRequest":"1","cpuUsed":"500m","declaredCpu":"2",
		"action":"grow","reason":"why","seconds":1.5,"peak":"1Gi","sampled":"1Mi","sampledBy":"metrics-api",
		"wouldStart":"3Gi","wouldRequest":"1Gi","resizedFrom":"1Gi","notes":["note"],"containers":[{"group":"worker","name":"main",
		"replicas":2,"request":"1Gi","limit":"2Gi","evidence":"oom-killed","nextRequest":"2Gi","nextLimit":"4Gi",
		"declaredRequest":"1Mi","declaredLimit":"2Mi","peak":"3Mi","sampled":"4Mi","sampledBy":"prometheus","parts":{"heap":"1Gi"}}],"resource":"memory","disk":[{"limit":"1Gi"}]}`
	var report idl.Report
	require.NoError(t, json.Unmarshal([]byte(text), &report))
	for _, value := range []reflect.Value{reflect.ValueOf(report), reflect.ValueOf(report.Containers[0])} {
		for i := range value.NumField() {
			require.False(t, value.Field(i).IsZero(), "add %s to this test and to Value", value.Type().Field(i).Name)
		}
	}

	customInfo := &structpb.Struct{Fields: map[string]*structpb.Value{idl.ReportKey: report.Value()}}
	encoded, err := customInfo.MarshalJSON()
	require.NoError(t, err)
	assert.JSONEq(t, `{"oom":`+text+`}`, string(encoded))

	back, found := idl.ReportFrom(customInfo)
	assert.True(t, found)
	assert.Equal(t, report, back)
	_, found = idl.ReportFrom(nil)
	assert.False(t, found)
}
