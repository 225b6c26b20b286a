// Package v1beta2 has the part of the SparkApplication CRD that Flyte's Spark plugin and flyte-oom use. It stands in
// for the Spark operator's Go module, under the Go names that Flyte's plugin imports. If a later Flyte uses another
// field, the build fails until that is added here.
package v1beta2

import (
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// SparkApplication is one run of a Spark job.
type SparkApplication struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              SparkApplicationSpec   `json:"spec"`
	Status            SparkApplicationStatus `json:"status,omitzero"`
}

// SparkApplicationList is what an informer lists.
type SparkApplicationList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []SparkApplication `json:"items"`
}

// SparkApplicationSpec says what to run.
type SparkApplicationSpec struct {
	Type SparkApplicationType `json:"type"`
	// SparkVersion is required by the CRD, even if it is empty.
	SparkVersion         string            `json:"sparkVersion"`
	Mode                 string            `json:"mode,omitempty"`
	Image                *string           `json:"image,omitempty"`
	MainClass            *string           `json:"mainClass,omitempty"`
	MainApplicationFile  *string           `json:"mainApplicationFile"`
	Arguments            []string          `json:"arguments,omitempty"`
	SparkConf            map[string]string `json:"sparkConf,omitempty"`
	HadoopConf           map[string]string `json:"hadoopConf,omitempty"`
	Driver               DriverSpec        `json:"driver"`
	Executor             ExecutorSpec      `json:"executor"`
	RestartPolicy        RestartPolicy     `json:"restartPolicy"`
	MemoryOverheadFactor *string           `json:"memoryOverheadFactor,omitempty"`
	BatchScheduler       *string           `json:"batchScheduler,omitempty"`
}

// SparkApplicationType is the job's language.
type SparkApplicationType string

// The values that Flyte sets in a spec.
const (
	SparkApplicationTypeJava   SparkApplicationType = "Java"
	SparkApplicationTypeScala  SparkApplicationType = "Scala"
	SparkApplicationTypePython SparkApplicationType = "Python"
	SparkApplicationTypeR      SparkApplicationType = "R"

	DeployModeCluster      = "cluster"
	RestartPolicyOnFailure = "OnFailure"
)

// RestartPolicy says when the operator submits the job again.
type RestartPolicy struct {
	Type                       string `json:"type,omitempty"`
	OnSubmissionFailureRetries *int32 `json:"onSubmissionFailureRetries,omitempty"`
}

// DriverSpec describes the driver's pod.
type DriverSpec struct {
	SparkPodSpec      `json:",inline"`
	PriorityClassName *string `json:"priorityClassName,omitempty"`
}

// ExecutorSpec describes the executors' pods.
type ExecutorSpec struct {
	SparkPodSpec      `json:",inline"`
	Instances         *int32  `json:"instances,omitempty"`
	PriorityClassName *string `json:"priorityClassName,omitempty"`
}

// SparkPodSpec is what the driver and the executors have in common.
type SparkPodSpec struct {
	Cores              *int32                 `json:"cores,omitempty"`
	Memory             *string                `json:"memory,omitempty"`
	MemoryOverhead     *string                `json:"memoryOverhead,omitempty"`
	Image              *string                `json:"image,omitempty"`
	Env                []v1.EnvVar            `json:"env,omitempty"`
	Labels             map[string]string      `json:"labels,omitempty"`
	Annotations        map[string]string      `json:"annotations,omitempty"`
	Affinity           *v1.Affinity           `json:"affinity,omitempty"`
	Tolerations        []v1.Toleration        `json:"tolerations,omitempty"`
	PodSecurityContext *v1.PodSecurityContext `json:"podSecurityContext,omitempty"`
	SecurityContext    *v1.SecurityContext    `json:"securityContext,omitempty"`
	SchedulerName      *string                `json:"schedulerName,omitempty"`
	HostNetwork        *bool                  `json:"hostNetwork,omitempty"`
	NodeSelector       map[string]string      `json:"nodeSelector,omitempty"`
	DNSConfig          *v1.PodDNSConfig       `json:"dnsConfig,omitempty"`
	ServiceAccount     *string                `json:"serviceAccount,omitempty"`
}

// SparkApplicationStatus is written by the operator.
type SparkApplicationStatus struct {
	SparkApplicationID string           `json:"sparkApplicationId,omitempty"`
	TerminationTime    metav1.Time      `json:"terminationTime,omitzero"`
	DriverInfo         DriverInfo       `json:"driverInfo"`
	AppState           ApplicationState `json:"applicationState"`
	ExecutionAttempts  int32            `json:"executionAttempts,omitempty"`
}

// DriverInfo says where the driver runs.
type DriverInfo struct {
	PodName             string `json:"podName,omitempty"`
	WebUIIngressAddress string `json:"webUIIngressAddress,omitempty"`
}

// ApplicationState is how far the job has come, and why it has failed.
type ApplicationState struct {
	State        ApplicationStateType `json:"state"`
	ErrorMessage string               `json:"errorMessage,omitempty"`
}

// ApplicationStateType is a state.
type ApplicationStateType string

// The states that Flyte names. It takes any other for running.
const (
	ApplicationStateNew              ApplicationStateType = ""
	ApplicationStateSubmitted        ApplicationStateType = "SUBMITTED"
	ApplicationStateRunning          ApplicationStateType = "RUNNING"
	ApplicationStateCompleted        ApplicationStateType = "COMPLETED"
	ApplicationStateFailed           ApplicationStateType = "FAILED"
	ApplicationStateFailedSubmission ApplicationStateType = "SUBMISSION_FAILED"
)
