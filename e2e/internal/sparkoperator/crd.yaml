# Constructed: the operator's CRD cut down to the fields that it requires, and the types of those that flyte-oom writes.
# To test against the real one, give go test the flag -spark-crd FILE.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sparkapplications.sparkoperator.k8s.io
  annotations: {api-approved.kubernetes.io: unapproved}
spec:
  group: sparkoperator.k8s.io
  names: {kind: SparkApplication, plural: sparkapplications}
  scope: Namespaced
  versions:
    - name: v1beta2
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              required: [driver, executor, mainApplicationFile, sparkVersion, type]
              properties:
                type: {type: string, enum: [Java, Python, Scala, R]}
                sparkVersion: {type: string}
                mainApplicationFile: {type: string}
                sparkConf: {type: object, additionalProperties: {type: string}}
                driver: &pod
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    memory: {type: string}
                    memoryOverhead: {type: string}
                executor: *pod
