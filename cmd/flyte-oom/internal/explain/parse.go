package explain

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/flyte-oom/flyte-oom/cmd/flyte-oom/internal/input"
)

const podAdvice = "give the output of kubectl get pod NAME -o yaml"

// Kubernetes works through a quantity digit by digit, so a long exponent of either sign would take minutes.
const oddQuantity = `"\s*[-+]?(?:[\d.]*[eE][-+]?\d{4,}|[\d.]{100,}[A-Za-z]{0,2})\s*"|[-+]?[\d.]+[eE][-+]?\d{4,}`

var (
	oddMemoryPattern = regexp.MustCompile(`"memory":\s*(?:` + oddQuantity + `)`)
	// No other quantity matters to a diagnosis, and a commit hash can look like one.
	oddValuePattern = regexp.MustCompile(`(":\s*)(?:` + oddQuantity + `)(\s*[,}])`)
)

// ParsePod reads one pod as YAML or JSON, alone or in a list.
func ParsePod(content []byte) (*v1.Pod, error) {
	objects, err := objectsIn(content)
	if err == nil && len(objects) != 1 {
		return nil, fmt.Errorf("found %d pods; %s", len(objects), podAdvice)
	}
	if err == nil && oddMemoryPattern.Match(objects[0]) {
		err = errors.New("a memory quantity is out of range")
	}
	pod := &v1.Pod{}
	if err == nil {
		err = json.Unmarshal(oddValuePattern.ReplaceAll(objects[0], []byte(`${1}"0"${2}`)), pod)
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("not a pod in YAML or JSON (%w); %s", err, podAdvice)
	case pod.Kind != "" && pod.Kind != "Pod":
		return nil, fmt.Errorf("found a %q and not a pod; %s", pod.Kind, podAdvice)
	case len(pod.Spec.Containers) == 0:
		return nil, fmt.Errorf("the pod has no spec.containers; %s", podAdvice)
	default:
		return pod, nil
	}
}

// objectsIn returns each document, or the items of one that is a list.
func objectsIn(content []byte) (objects []json.RawMessage, err error) {
	decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(input.Text(content)), 4096)
	for {
		var raw json.RawMessage
		var list struct{ Items []json.RawMessage }
		switch err := decoder.Decode(&raw); {
		case errors.Is(err, io.EOF):
			return objects, nil
		case err != nil:
			return nil, err
		case len(raw) == 0 || string(raw) == "null":
		case json.Unmarshal(raw, &list) == nil && list.Items != nil:
			objects = append(objects, list.Items...)
		default:
			objects = append(objects, raw)
		}
	}
}

// ParseError reads flyteidl's ErrorDocument as protobuf or JSON.
func ParseError(content []byte) (*core.ExecutionError, error) {
	document := &core.ErrorDocument{}
	var err error
	// Protobuf starts with a line feed and then a length, which can look like a brace.
	if text := input.Text(content); json.Valid(text) || bytes.HasPrefix(text, []byte("{")) {
		err = protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(text, document)
	} else {
		err = proto.Unmarshal(content, document)
	}
	if err == nil && document.GetError() == nil {
		err = errors.New(`it has no field "error"`)
	}
	if err != nil {
		return nil, fmt.Errorf("not an error document in protobuf or JSON (%w); give the task's error.pb", err)
	}
	raised := document.GetError()
	return &core.ExecutionError{Code: raised.GetCode(), Message: raised.GetMessage(), Kind: raised.GetOrigin()}, nil
}
