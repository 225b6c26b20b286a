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
	var pods []v1.Pod
	decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(input.Text(content)), 4096)
	for {
		var raw json.RawMessage
		err := decoder.Decode(&raw)
		if errors.Is(err, io.EOF) {
			break
		}
		var document struct {
			v1.Pod
			Items []v1.Pod `json:"items"`
		}
		switch {
		case err != nil:
		case len(raw) == 0 || string(raw) == "null":
			continue
		case oddMemoryPattern.Match(raw):
			err = errors.New("a memory quantity is out of range")
		default:
			err = json.Unmarshal(oddValuePattern.ReplaceAll(raw, []byte(`${1}"0"${2}`)), &document)
		}
		if err != nil {
			return nil, fmt.Errorf("not a pod in YAML or JSON (%w); %s", err, podAdvice)
		}
		if document.Items == nil {
			document.Items = []v1.Pod{document.Pod}
		}
		pods = append(pods, document.Items...)
	}
	switch {
	case len(pods) != 1:
		return nil, fmt.Errorf("found %d pods; %s", len(pods), podAdvice)
	case pods[0].Kind != "" && pods[0].Kind != "Pod":
		return nil, fmt.Errorf("found a %q and not a pod; %s", pods[0].Kind, podAdvice)
	case len(pods[0].Spec.Containers) == 0:
		return nil, fmt.Errorf("the pod has no spec.containers; %s", podAdvice)
	default:
		return &pods[0], nil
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
