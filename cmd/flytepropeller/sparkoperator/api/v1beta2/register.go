package v1beta2

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// SchemeGroupVersion is that of the CRD.
var SchemeGroupVersion = schema.GroupVersion{Group: "sparkoperator.k8s.io", Version: "v1beta2"}

// AddToScheme registers the types.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(SchemeGroupVersion, &SparkApplication{}, &SparkApplicationList{})
	metav1.AddToGroupVersion(scheme, SchemeGroupVersion)
	return nil
}

// DeepCopyObject implements runtime.Object.
func (a *SparkApplication) DeepCopyObject() runtime.Object { return deepCopy(a) }

// DeepCopyObject implements runtime.Object.
func (l *SparkApplicationList) DeepCopyObject() runtime.Object { return deepCopy(l) }

// deepCopy goes through JSON, so that a new field needs no generated code. API types always encode and decode.
func deepCopy[T any](original *T) *T {
	var copied T
	encoded, _ := json.Marshal(original)
	_ = json.Unmarshal(encoded, &copied)
	return &copied
}
